//! The start of an exported policy: from raw observations to features, as the encoder does it.

use thorndike_envs::{Leaf, Space};

use super::{convert, port};
use crate::experience::{Encoder, Moments};
use crate::onnx::{Attribute, Graph, Port, Type, Value};

pub(super) struct Observed {
    pub features: Value,
    /// `[batch, choices]`, true where a choice is legal.
    pub mask: Option<Value>,
}

/// A part of the observation as `[batch, entries]`, with the values that the encoder is given.
fn entries(graph: &mut Graph, port: &Port, leaf: &Leaf, kind: Type) -> Value {
    let input = graph.input(port);
    let mut x = convert(graph, input, port.kind, kind);
    if let Some(form) = leaf.outer_form.as_ref().filter(|form| form.channels_last) {
        let mut axes: Vec<_> = (0..=form.shape.len()).collect();
        axes[form.shape.len() - 2..].rotate_right(1);
        x = graph.node("Transpose", &[&x], &[("perm", Attribute::Ints(&axes))]);
    }
    let row = graph.reshape(&x, &[leaf.range.len()]);
    let correction = leaf.outer_form.as_ref().and_then(|form| match leaf.space {
        Space::Box(_) => None,
        Space::Image(_) => Some(("Mul", graph.scalar(form.scale.into()))),
        _ => Some(("Sub", graph.integers(form.starts.clone()))),
    });
    correction.iter().fold(row, |row, (operator, amount)| graph.op(operator, &[&row, amount]))
}

pub(super) fn observe(graph: &mut Graph, encoder: &Encoder) -> Observed {
    let (layout, features) = (encoder.layout(), encoder.features());
    // The inputs are declared in the order of the leaves.
    let leaves = layout.leaves().iter();
    let encoded: Vec<_> = leaves.map(|leaf| encode(graph, leaf, encoder)).collect();
    let blocks = features.blocks().into_iter().filter(|block| !block.is_empty()).map(|block| {
        let parts: Vec<_> = block.iter().map(|&leaf| encoded[leaf].clone()).collect();
        let width = block.iter().map(|&leaf| features.width(leaf)).sum();
        stack(graph, &parts, width, encoder.depth())
    });
    let blocks: Vec<_> = blocks.collect();
    let mask = layout.leaves().iter().position(|leaf| matches!(leaf.space, Space::Mask(_)));
    Observed { features: graph.concat(&blocks), mask: mask.map(|leaf| encoded[leaf].clone()) }
}

/// Declares a leaf's input, and gives its features in one frame, or the mask as it is.
fn encode(graph: &mut Graph, leaf: &Leaf, encoder: &Encoder) -> Value {
    let port = port("observation", leaf, encoder.layout());
    match leaf.space {
        Space::Mask(_) => graph.input(&port),
        Space::Box(_) => {
            let raw = entries(graph, &port, leaf, Type::FLOAT);
            let moments = encoder.moments.iter();
            moments.fold(raw, |raw, moments| standardize(graph, &raw, moments, leaf))
        }
        Space::Image(_) => {
            let (values, brightest) =
                (entries(graph, &port, leaf, Type::FLOAT), graph.scalar(255.0));
            graph.op("Div", &[&values, &brightest])
        }
        _ => {
            let indices = entries(graph, &port, leaf, Type::INT64);
            let sizes = encoder.layout().discrete_sizes()[leaf.range.clone()].iter().enumerate();
            let one_hots = sizes.map(|(entry, &size)| {
                let index = graph.columns(&indices, entry..entry + 1);
                let all = graph.integers(0..size.into());
                let chosen = graph.op("Equal", &[&index, &all]);
                graph.cast(&chosen, Type::FLOAT)
            });
            let one_hots: Vec<_> = one_hots.collect();
            graph.concat(&one_hots)
        }
    }
}

fn standardize(graph: &mut Graph, raw: &Value, moments: &Moments, leaf: &Leaf) -> Value {
    let (means, scales) = moments.means_and_scales();
    let (means, scales) = (&means[leaf.range.clone()], &scales[leaf.range.clone()]);
    // A mean is subtracted in two parts, since f32 alone would blur a small spread about a large one.
    let coarse = graph.floats(means.iter().map(|&mean| mean as f32));
    let fine = graph.floats(means.iter().map(|&mean| (mean - f64::from(mean as f32)) as f32));
    let scales = graph.floats(scales.iter().map(|&scale| scale as f32));
    let steps = [("Sub", coarse), ("Sub", fine), ("Mul", scales)];
    let scaled = steps.iter().fold(raw.clone(), |x, (operator, y)| graph.op(operator, &[&x, y]));
    let [low, high] = [-Moments::CLIP, Moments::CLIP].map(|limit| graph.scalar(limit));
    graph.op("Clip", &[&scaled, &low, &high])
}

/// The last `depth` frames, oldest first. The hidden state has the earlier ones after a flag, which
/// is 0 at an episode's start, where the newest frame stands for them all.
fn stack(graph: &mut Graph, parts: &[Value], width: usize, depth: usize) -> Value {
    let newest = graph.concat(parts);
    if depth == 1 {
        return newest;
    }
    let (flag, earlier) =
        (graph.read_hidden_state(1), graph.read_hidden_state((depth - 1) * width));
    let (has_begun, copies) =
        (graph.cast(&flag, Type::BOOL), graph.integers([1, depth as i64 - 1]));
    let repeated = graph.op("Tile", &[&newest, &copies]);
    let earlier = graph.op("Where", &[&has_begun, &earlier, &repeated]);
    let frames = graph.concat(&[earlier, newest]);
    let one = graph.scalar(1.0);
    for state in [graph.op("Max", &[&flag, &one]), graph.columns(&frames, width..depth * width)] {
        graph.write_hidden_state(state);
    }
    frames
}
