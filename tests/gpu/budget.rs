//! What one 1080p NV12 frame costs a GPU, on paper. docs/reference/measurements.md has the figures that these tests print.

use std::sync::atomic::AtomicBool;

use evenkeel::models::{Models, Net};
use evenkeel::{Layout, PixelFormat};

use crate::onnx::{self, Node};
use crate::rig::on;
use crate::tensorrt::{OPTIONS, rtx, with_rtx};

/// The shrink, two warps, and the copies: two planes each way, the mesh, two inputs, three outputs and two states.
const OWN_LAUNCHES: usize = 3 + 12;

fn size(shape: &[usize]) -> usize {
    shape.iter().product()
}

/// A product and a sum are two operations. An operator that only moves values has one for each too.
fn operations(node: &Node) -> usize {
    let each = match node.operator {
        "Conv" => 2 * size(&node.inputs[1][1..]),
        "MatMul" | "Gemm" => 2 * node.inputs[0].last().unwrap(),
        "GridSample" => 30,
        _ => return node.inputs.iter().chain(&node.outputs).map(|shape| size(shape)).max().unwrap(),
    };
    each * size(&node.outputs[0])
}

/// Every operator reads all its operands from memory and writes its results there, except those that rename a tensor.
fn bytes(node: &Node) -> usize {
    let renames = ["Constant", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"].contains(&node.operator);
    node.inputs.iter().chain(&node.outputs).filter(|_| !renames).map(|shape| size_of::<f32>() * size(shape)).sum()
}

#[test]
fn a_frame_needs_under_a_gflop_and_150_mb() {
    let models = Models::default();
    let nodes: Vec<Node> = Net::ALL.iter().flat_map(|&net| onnx::nodes(models.onnx(net))).collect();
    let (operations, networks) = (nodes.iter().map(operations).sum::<usize>(), nodes.iter().map(bytes).sum::<usize>());
    // Upload, warp and download each read and write a frame. The shrink reads its luma, and the small copies are 2 MB.
    let frame = Layout::packed(PixelFormat::Nv12, 1920, 1080).unwrap().size();
    let pixels = 6 * frame + 1920 * 1080 + 2_000_000;
    println!("{operations} operations; {networks} bytes in the networks, and {pixels} for pixels and copies");
    assert!((100_000_000..=1_000_000_000).contains(&operations) && networks + pixels <= 150_000_000);
}

/// A plan of TensorRT-RTX lists, as text, the kernels that are left after its fusion.
#[test]
fn a_frame_needs_at_most_250_launches() {
    on(with_rtx, || {
        let Some(tensorrt) = rtx() else { return };
        let launches = Net::ALL.map(|net| {
            let plan = tensorrt.build(Models::default().onnx(net), OPTIONS, &AtomicBool::new(false)).unwrap();
            let kinds =
                ["function", "runtime_function", "corrltn", "fully_connected"].map(|kind| format!("\n  {kind}={{"));
            let text = String::from_utf8_lossy(&plan);
            kinds.iter().map(|kind| text.matches(kind).count()).sum::<usize>()
        });
        println!("launches: {launches:?} in the engines, and {OWN_LAUNCHES} others");
        assert!(launches.iter().all(|&count| count > 20), "the plan's form has changed: {launches:?}");
        assert!(launches.iter().sum::<usize>() + OWN_LAUNCHES <= 250, "{launches:?}");
    });
}
