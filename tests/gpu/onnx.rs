//! Reads what the tests ask of an ONNX file. The numbers are those of the fields in onnx.proto.

use std::collections::HashMap;

pub struct Node<'a> {
    pub operator: &'a str,
    /// The shapes of its operands and of its results.
    pub inputs: Vec<Vec<usize>>,
    pub outputs: Vec<Vec<usize>>,
}

pub fn opset(model: &[u8]) -> usize {
    varint(field(field(model, 8)[0], 2)[0]).0
}

pub fn nodes(model: &[u8]) -> Vec<Node<'_>> {
    let graph = field(model, 7)[0];
    let number = |bytes: &[u8]| varint(bytes).0;
    let weights = field(graph, 5).into_iter().map(|tensor| (field(tensor, 8)[0], field(tensor, 1)));
    let values = [11, 12, 13].into_iter().flat_map(|list| field(graph, list)).map(|value| {
        let shape = field(field(field(value, 2)[0], 1)[0], 2)[0];
        (field(value, 1)[0], field(shape, 1).into_iter().map(|axis| field(axis, 1)[0]).collect())
    });
    let shapes: HashMap<&[u8], Vec<usize>> =
        weights.chain(values).map(|(name, sizes)| (name, sizes.into_iter().map(number).collect())).collect();
    let list = |node, number| {
        field(node, number).into_iter().filter(|name| !name.is_empty()).map(|name| shapes[name].clone()).collect()
    };
    let node = |node| Node {
        operator: str::from_utf8(field(node, 4)[0]).unwrap(),
        inputs: list(node, 1),
        outputs: list(node, 2),
    };
    field(graph, 1).into_iter().map(node).collect()
}

/// A number, and the bytes that it took.
fn varint(bytes: &[u8]) -> (usize, usize) {
    let length = bytes.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
    (bytes[..length].iter().rev().fold(0, |value, &byte| value << 7 | usize::from(byte & 0x7f)), length)
}

/// The values of one field of a protocol buffer. A number comes as its bytes.
fn field(mut message: &[u8], number: usize) -> Vec<&[u8]> {
    let mut values = vec![];
    while !message.is_empty() {
        let (key, start) = varint(message);
        let (value, length) = varint(&message[start..]);
        let range = match key & 7 {
            0 => start..start + length,
            2 => start + length..start + length + value,
            other => panic!("wire type {other} is not in a model, graph or node"),
        };
        if key >> 3 == number {
            values.push(&message[range.clone()]);
        }
        message = &message[range.end..];
    }
    values
}
