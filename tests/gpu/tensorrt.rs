//! The real shim, with a real TensorRT: TensorRT-RTX builds engines without a GPU, though it can't load them.

use std::cell::RefCell;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicBool;

use evenkeel::backend::cache::Cache;
use evenkeel::backend::gpu::Facts;
use evenkeel::backend::tensorrt::{Builder, Options, Target, TensorRt};
use evenkeel::models::{Models, Net};

use crate::common::succeed;
use crate::onnx;
use crate::rig::{Machine, built, cached, on, skipped};

pub const OPTIONS: Options = Options { target: Target::Portable, workspace_bytes: 1 << 28 };

pub fn with_rtx() -> Machine {
    Machine::with(&["tensorrt-rtx"])
}

fn orin() -> Facts {
    Facts { name: "Orin".into(), architecture: 87, multiprocessors: 8, cuda: 12060 }
}

/// Whether the TensorRT that the shims find is the rig's, and not one that is installed on this machine.
pub fn rtx() -> Option<TensorRt> {
    let tensorrt = TensorRt::find().unwrap();
    let is_rtx = tensorrt.to_string() == "TensorRT-RTX 1.7.1";
    if !is_rtx {
        skipped(&format!("{tensorrt} is installed, and is preferred to the rig's TensorRT-RTX"));
    }
    is_rtx.then_some(tensorrt)
}

#[test]
fn tensorrt_builds_all_three_engines_and_the_cache_keeps_them() {
    on(with_rtx, || {
        let Some(tensorrt) = rtx() else { return };
        let folder = tempfile::tempdir().unwrap();
        let (models, cache, never) = (Models::default(), Cache::new(folder.path()), AtomicBool::new(false));
        let builder = Builder { tensorrt, target: Target::Portable, models: &models, cache: &cache, cancel: &never };
        // A cancelled builder builds nothing, so whatever it gives is from the cache.
        let cached_only = Builder { cancel: &AtomicBool::new(true), ..builder };
        let plan = |builder: &Builder, net, facts| builder.plan(net, &facts, |plan| Ok(plan.to_vec()));

        for net in Net::ALL {
            let built = plan(&builder, net, orin()).unwrap();
            assert!(built[1..4] == *b"trt" && built.len() > 100_000, "{net:?}");
            assert!(plan(&cached_only, net, orin()).unwrap() == built);
        }

        // Another GPU, driver, option or model is another engine.
        let others = [Facts { multiprocessors: 4, ..orin() }, Facts { cuda: 13020, ..orin() }];
        assert!(others.into_iter().all(|facts| plan(&cached_only, Net::Tst, facts).is_err()));
        assert!(plan(&Builder { target: Target::Current, ..cached_only }, Net::Tst, orin()).is_err());
        let swapped = tempfile::tempdir().unwrap();
        for net in Net::ALL {
            fs::write(swapped.path().join(format!("{}.onnx", net.name())), models.onnx(Net::Mcc)).unwrap();
        }
        let changed = Builder { models: &Models::load(swapped.path()).unwrap(), ..cached_only };
        assert!(plan(&changed, Net::Mcc, orin()).is_ok() && plan(&changed, Net::Tst, orin()).is_err());

        // A damaged plan never reaches TensorRT.
        let file = cached(folder.path()).pop().unwrap();
        let mut bytes = fs::read(&file).unwrap();
        bytes[50_000] ^= 1;
        fs::write(&file, &bytes).unwrap();
        let loaded = RefCell::new(vec![]);
        let load = |plan: &[u8]| {
            loaded.borrow_mut().push(plan.to_vec());
            Ok(())
        };
        assert!(cached_only.plan(Net::Tst, &orin(), load).is_err());
        builder.plan(Net::Tst, &orin(), load).unwrap();
        assert!(loaded.into_inner() == [plan(&cached_only, Net::Tst, orin()).unwrap()]);
        assert_eq!(cached(folder.path()).len(), 3);
    });
}

#[test]
fn tensorrts_failures_come_back_as_one_line() {
    on(with_rtx, || {
        let Some(tensorrt) = rtx() else { return };
        let models = Models::default();
        let onnx = models.onnx(Net::Tst);
        let mut unknown = onnx.to_vec();
        let at = unknown.windows(5).position(|window| window == b"\x22\x03Add").unwrap();
        unknown[at + 2] = b'O';
        let cases: [(&[u8], _, _); 5] = [
            (b"", false, "at least one output"),
            (b"not a model", false, "cannot read the ONNX"),
            (&onnx[..onnx.len() / 2], false, "cannot read the ONNX"),
            (&unknown, false, "cannot read the ONNX"),
            (onnx, true, "canceled"),
        ];
        for (onnx, cancel, cause) in cases {
            let error = tensorrt.build(onnx, OPTIONS, &AtomicBool::new(cancel)).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains('\n'), "{error}");
        }
    });
}

#[test]
fn the_shim_compiles_for_each_tensorrt_and_links_none() {
    for family in ["8", "10", "11", "rtx"] {
        let shim = built(&format!("shims/libevenkeel-tensorrt-{family}.so"));
        if family == "8" && !shim.exists() {
            skipped("the shim for TensorRT 8, whose headers are not installed: set TENSORRT_INCLUDE to them");
            continue;
        }
        let list = |tool: &str, flags: &[&str], file: &Path| {
            String::from_utf8(succeed(Command::new(tool).args(flags).arg(file)).stdout).unwrap()
        };
        assert_eq!(list("nm", &["-D", "--defined-only"], &shim).matches(" T evenkeel_").count(), 7);
        let needed = list("readelf", &["-d"], &shim);
        assert!(!["libnv", "libtensorrt", "libcuda"].iter().any(|name| needed.contains(name)), "{needed}");
    }
}

/// No test can run TensorRT 8.5's parser, which needs a GPU. Each operator here has an importer in its source; look a
/// new one up there, with its attributes, before adding it.
#[test]
fn the_networks_use_only_operators_that_tensorrt_8_5_has() {
    const KNOWN: &str = "Abs Add Asinh AveragePool Clip Concat Constant Conv Div Exp Expand Flatten Gather Gemm GridSample \
        Identity LeakyRelu Log MatMul Max Min Mul Neg Pad Pow Reciprocal ReduceMax ReduceMean ReduceMin ReduceSum Relu \
        Reshape Sigmoid Sign Slice Softmax Softplus Split Sqrt Squeeze Sub Tanh Transpose Unsqueeze";
    let models = Models::default();
    for net in Net::ALL {
        let nodes = onnx::nodes(models.onnx(net));
        assert!(onnx::opset(models.onnx(net)) == 16 && !nodes.is_empty());
        for onnx::Node { operator, .. } in nodes {
            assert!(KNOWN.split(' ').any(|known| known == operator), "{net:?} has {operator}");
        }
    }
}
