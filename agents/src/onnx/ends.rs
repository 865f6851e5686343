//! The two ends of an exported policy: from raw observations to features, as the encoder does it,
//! and from the network's outputs to actions, as a player does.

use thorndike_envs::{Layout, Leaf, Space};

use super::proto::{Port, Type};
use super::{Attribute, Graph, Value};
use crate::Greedy;
use crate::actions::{centre_and_reach, choice_columns, continuous_columns};
use crate::collect::{Encoder, Moments};

pub(super) struct Observed {
    pub features: Value,
    /// `[batch, choices]`, true where a choice is legal.
    pub mask: Option<Value>,
}

/// A lone part goes by `kind` alone, even beside a mask.
fn port(kind: &str, leaf: &Leaf, layout: &Layout) -> Port {
    let parts = layout.leaves().len() - usize::from(layout.mask_len().is_some());
    let name = if parts == 1 { kind.to_owned() } else { format!("{kind}.{}", leaf.name) };
    let (kind, item) = match &leaf.space {
        Space::Mask(len) => {
            return Port { name: "action_mask".into(), kind: Type::BOOL, item: vec![*len] };
        }
        Space::Box(bounds) => (Type::FLOAT, bounds.shape.clone()),
        Space::Image(shape) => (Type::UINT8, shape.to_vec()),
        Space::MultiDiscrete(sizes) => (Type::INT64, vec![sizes.len()]),
        _ => (Type::INT64, Vec::new()),
    };
    match &leaf.outer_form {
        Some(form) => {
            Port { name, kind: Type::named(&form.dtype).unwrap_or(kind), item: form.shape.clone() }
        }
        None => Port { name, kind, item },
    }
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

fn convert(graph: &mut Graph, x: Value, from: Type, to: Type) -> Value {
    if from == to { x } else { graph.cast(&x, to) }
}

pub(super) fn observe(graph: &mut Graph, encoder: &Encoder) -> Observed {
    let (layout, mut mask) = (encoder.layout(), None);
    let (mut pixels, mut floats, mut one_hots) = (Vec::new(), Vec::new(), Vec::new());
    for leaf in layout.leaves() {
        let port = port("observation", leaf, layout);
        match leaf.space {
            Space::Mask(_) => mask = Some(graph.input(&port)),
            Space::Box(_) => floats.push(entries(graph, &port, leaf, Type::FLOAT)),
            Space::Image(_) => {
                let (values, brightest) =
                    (entries(graph, &port, leaf, Type::FLOAT), graph.scalar(255.0));
                pixels.push(graph.op("Div", &[&values, &brightest]));
            }
            _ => {
                let indices = entries(graph, &port, leaf, Type::INT64);
                for (entry, &size) in layout.discrete_sizes()[leaf.range.clone()].iter().enumerate()
                {
                    let (index, all) =
                        (graph.columns(&indices, entry..entry + 1), graph.integers(0..size.into()));
                    let chosen = graph.op("Equal", &[&index, &all]);
                    one_hots.push(graph.cast(&chosen, Type::FLOAT));
                }
            }
        }
    }
    if let Some(moments) = encoder.moments.as_ref().filter(|_| !floats.is_empty()) {
        let raw = graph.concat(&floats);
        floats = vec![standardize(graph, &raw, moments)];
    }

    let (features, depth) = (encoder.features(), encoder.depth());
    let pixel_len = layout.width::<u8>() - layout.mask_len().unwrap_or(0);
    let [pixels, rest] =
        [(pixels, pixel_len), ([floats, one_hots].concat(), features.len / depth - pixel_len)]
            .map(|(parts, width)| (width > 0).then(|| stack(graph, &parts, width, depth)));
    let features = graph.concat(&pixels.into_iter().chain(rest).collect::<Vec<_>>());
    Observed { features, mask }
}

fn standardize(graph: &mut Graph, raw: &Value, moments: &Moments) -> Value {
    let (means, scales) = moments.means_and_scales();
    // A mean is subtracted in two parts, since f32 alone would blur a small spread about a large one.
    let coarse = graph.floats(means.iter().map(|&mean| mean as f32));
    let fine = graph.floats(means.iter().map(|&mean| (mean - f64::from(mean as f32)) as f32));
    let scales = graph.floats(scales.iter().map(|&scale| scale as f32));
    let steps = [("Sub", coarse), ("Sub", fine), ("Mul", scales)];
    let scaled = steps.iter().fold(raw.clone(), |x, (operator, y)| graph.op(operator, &[&x, y]));
    let [low, high] = [-Moments::CLIP, Moments::CLIP].map(|limit| graph.scalar(limit));
    graph.op("Clip", &[&scaled, &low, &high])
}

/// The last `depth` frames, oldest first. The memory has the earlier ones after a flag, which is 0
/// at an episode's start, where the newest frame stands for them all.
fn stack(graph: &mut Graph, parts: &[Value], width: usize, depth: usize) -> Value {
    let newest = graph.concat(parts);
    if depth == 1 {
        return newest;
    }
    let (flag, earlier) = (graph.recall(1), graph.recall((depth - 1) * width));
    let (has_begun, copies) =
        (graph.cast(&flag, Type::BOOL), graph.integers([1, depth as i64 - 1]));
    let repeated = graph.op("Tile", &[&newest, &copies]);
    let earlier = graph.op("Where", &[&has_begun, &earlier, &repeated]);
    let frames = graph.concat(&[earlier, newest]);
    let one = graph.scalar(1.0);
    for state in [graph.op("Max", &[&flag, &one]), graph.columns(&frames, width..depth * width)] {
        graph.remember(state);
    }
    frames
}

pub(super) fn act(
    graph: &mut Graph,
    outputs: &Value,
    mask: Option<&Value>,
    greedy: Greedy,
    layout: &Layout,
) {
    let continuous = continuous_columns(layout);
    let outputs = match greedy {
        Greedy::Values(count) if count > 1 => {
            let atoms = graph.reshape(outputs, &[count, continuous.end]);
            graph.node(
                "ReduceMean",
                &[&atoms],
                &[("axes", Attribute::Ints(&[1])), ("keepdims", Attribute::Int(0))],
            )
        }
        _ => outputs.clone(),
    };
    let choices: Vec<_> = choice_columns(layout)
        .map(|columns| {
            let mut scores = graph.columns(&outputs, columns.clone());
            if let Some(mask) = mask {
                let (legal, never) =
                    (graph.columns(mask, columns), graph.scalar(f64::NEG_INFINITY));
                scores = graph.op("Where", &[&legal, &scores, &never]);
            }
            graph.op_with("ArgMax", &[&scores], &[("axis", 1)])
        })
        .collect();
    let amounts = (!continuous.is_empty()).then(|| {
        let means = graph.columns(&outputs, continuous);
        let means = if greedy == Greedy::Squashed { graph.op("Tanh", &[&means]) } else { means };
        to_env_scale(graph, &means, layout)
    });

    for leaf in layout.leaves() {
        let form = leaf.outer_form.as_ref();
        let entries = match amounts.as_ref().filter(|_| matches!(leaf.space, Space::Box(_))) {
            Some(amounts) => {
                let whole = form.filter(|form| !form.dtype.starts_with("float"));
                let amounts = graph.columns(amounts, leaf.range.clone());
                whole.iter().fold(amounts, |amounts, _| graph.op("Round", &[&amounts]))
            }
            None => {
                form.iter().fold(graph.concat(&choices[leaf.range.clone()]), |indices, form| {
                    let starts = graph.integers(form.starts.clone());
                    graph.op("Add", &[&indices, &starts])
                })
            }
        };
        let port = port("action", leaf, layout);
        let action = graph.reshape(&entries, &port.item);
        let kind = if matches!(leaf.space, Space::Box(_)) { Type::FLOAT } else { Type::INT64 };
        let action = convert(graph, action, kind, port.kind);
        graph.output(&port, &action);
    }
}

fn to_env_scale(graph: &mut Graph, amounts: &Value, layout: &Layout) -> Value {
    let limits: Vec<_> = layout.limits().collect();
    let mut apply = |x: &Value, operator, of: fn([f32; 2]) -> f32| {
        let operand = graph.floats(limits.iter().copied().map(of));
        graph.op(operator, &[x, &operand])
    };
    let scaled = apply(amounts, "Mul", |limits| centre_and_reach(limits).1 as f32);
    let centred = apply(&scaled, "Add", |limits| centre_and_reach(limits).0 as f32);
    let above_low = apply(&centred, "Max", |[low, _]| low);
    apply(&above_low, "Min", |[_, high]| high)
}
