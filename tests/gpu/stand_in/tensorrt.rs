//! A stand-in for the TensorRT shim, for tests: the same C interface, with no TensorRT behind it.
//!
//! A plan is the ONNX file itself. `rten` runs it on the stand-in driver's memory, when that driver's stream gets to it.

#![allow(clippy::undocumented_unsafe_blocks, reason = "every pointer is as shim/tensorrt.cpp documents it")]

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::slice;
use std::time::Duration;

use cudarc::driver::{result, sys};
use rten::{Dimension, Model, NodeId, ValueView};

thread_local!(static ERROR: Cell<&'static CStr> = const { Cell::new(c"") });

fn fail(reason: &'static CStr) -> bool {
    ERROR.set(reason);
    false
}

fn driver<F: Copy>(name: &str) -> F {
    *unsafe { sys::culib().get(name) }.unwrap()
}

fn faulty(name: &CStr) -> bool {
    driver::<extern "C" fn(*const c_char) -> bool>("stand_in_faulty")(name.as_ptr())
}

#[repr(C)]
struct BuildOptions {
    workspace_bytes: u64,
    portable: bool,
    caller: *mut c_void,
    cancelled: extern "C" fn(*mut c_void) -> bool,
    take_plan: extern "C" fn(*mut c_void, *const u8, usize),
}

#[repr(C)]
struct Description {
    name: *const c_char,
    values: u64,
    is_input: bool,
}

struct Tensor {
    id: NodeId,
    name: CString,
    shape: Vec<usize>,
    is_input: bool,
}

impl Tensor {
    fn values(&self) -> usize {
        self.shape.iter().product()
    }
}

struct Engine {
    model: Model,
    tensors: Vec<Tensor>,
}

#[unsafe(no_mangle)]
extern "C" fn evenkeel_error() -> *const c_char {
    ERROR.get().as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn evenkeel_open(interface: i32, _log: *const c_void, version: &mut i32) -> bool {
    assert_eq!(interface, 1);
    *version = 0;
    !faulty(c"no-tensorrt") || fail(c"libnvinfer.so.10: cannot open shared object file")
}

#[unsafe(no_mangle)]
extern "C" fn evenkeel_build(onnx: *const u8, size: usize, options: &BuildOptions) -> bool {
    while faulty(c"endless-build") {
        if (options.cancelled)(options.caller) {
            return fail(c"cancelled");
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    if faulty(c"failing-build") {
        return fail(c"cannot build the engine:\nno tactic");
    }
    (options.take_plan)(options.caller, onnx, size);
    true
}

#[unsafe(no_mangle)]
extern "C" fn evenkeel_load(plan: *const u8, size: usize, count: &mut i32) -> Box<Engine> {
    assert!(result::ctx::get_current().unwrap().is_some());
    let model = Model::load(unsafe { slice::from_raw_parts(plan, size) }.to_vec()).unwrap();
    let tensor = |&id: &NodeId| {
        let info = model.node_info(id).unwrap();
        let fixed = |dimension| if let Dimension::Fixed(size) = dimension { size } else { panic!("a free shape") };
        let shape = info.shape().unwrap().into_iter().map(fixed).collect();
        Tensor {
            id,
            name: CString::new(info.name().unwrap()).unwrap(),
            shape,
            is_input: model.input_ids().contains(&id),
        }
    };
    // TensorRT promises no order.
    let tensors: Vec<_> = model.output_ids().iter().rev().chain(model.input_ids()).map(tensor).collect();
    *count = tensors.len() as i32;
    Box::new(Engine { model, tensors })
}

#[unsafe(no_mangle)]
extern "C" fn evenkeel_describe(engine: &Engine, index: i32, description: &mut Description) -> bool {
    let tensor = &engine.tensors[index as usize];
    *description =
        Description { name: tensor.name.as_ptr(), values: tensor.values() as u64, is_input: tensor.is_input };
    true
}

type Run = Vec<(&'static Tensor, *mut f32)>;

#[unsafe(no_mangle)]
extern "C" fn evenkeel_enqueue(engine: &'static Engine, addresses: *const *mut f32, stream: sys::CUstream) -> bool {
    let addresses = unsafe { slice::from_raw_parts(addresses, engine.tensors.len()) };
    let bound: Run = engine.tensors.iter().zip(addresses.iter().copied()).collect();
    let on_device = driver::<extern "C" fn(*const f32, usize) -> bool>("stand_in_on_device");
    for (index, &(tensor, address)) in bound.iter().enumerate() {
        assert!(on_device(address, 4 * tensor.values()) && !addresses[..index].contains(&address));
    }
    // Never freed, since a graph may run it again and again.
    let work = Box::into_raw(Box::new((&engine.model, bound)));
    unsafe { result::stream::launch_host_function(stream, run, work.cast()) }.is_ok() || fail(c"the context is lost")
}

extern "C" fn run(work: *mut c_void) {
    let (model, bound) = unsafe { &*work.cast::<(&Model, Run)>() }.clone();
    let (inputs, outputs): (Run, Run) = bound.into_iter().partition(|(tensor, _)| tensor.is_input);
    let inputs = inputs.into_iter().map(|(tensor, address)| {
        let values = unsafe { slice::from_raw_parts(address, tensor.values()) };
        (tensor.id, ValueView::from_shape(tensor.shape.as_slice(), values).unwrap().into())
    });
    let ids: Vec<_> = outputs.iter().map(|(tensor, _)| tensor.id).collect();
    for (result, (tensor, address)) in model.run(inputs.collect(), &ids, None).unwrap().into_iter().zip(outputs) {
        let values = unsafe { slice::from_raw_parts_mut(address, tensor.values()) };
        values.copy_from_slice(&result.into_tensor::<f32>().unwrap().into_data());
        match tensor.name.as_bytes() {
            b"output" if faulty(c"wrong-engine") => values[0] += 0.1,
            b"output" if faulty(c"nan-engine") => values[0] = f32::NAN,
            _ => {}
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn evenkeel_free(_engine: Box<Engine>) {}
