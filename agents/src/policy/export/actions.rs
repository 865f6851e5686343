//! The end of an exported policy: from the network's outputs to actions, as a player does it.

use std::f64::consts::TAU;

use thorndike_envs::{Layout, Space};

use super::{convert, port};
use crate::Greedy;
use crate::experience::actions::{centre_and_reach, choice_columns, continuous_columns};
use crate::onnx::{Attribute, Graph, Port, Type, Value};
use crate::policy::outputs::ILLEGAL;
use crate::policy::sampling::Spread;
use crate::policy::squashed::LOG_STD_LIMITS;

/// The network's outputs, and what is needed to read them.
pub(super) struct Head<'a> {
    /// With quantiles, the mean of each action's.
    outputs: Value,
    mask: Option<Value>,
    greedy: Greedy,
    layout: &'a Layout,
}

impl<'a> Head<'a> {
    pub fn new(
        graph: &mut Graph,
        outputs: &Value,
        mask: Option<Value>,
        greedy: Greedy,
        layout: &'a Layout,
    ) -> Self {
        let outputs = match greedy {
            Greedy::Values(count) if count > 1 => {
                let atoms = graph.reshape(outputs, &[count, continuous_columns(layout).end]);
                let attributes = [("axes", Attribute::Ints(&[1])), ("keepdims", Attribute::Int(0))];
                graph.node("ReduceMean", &[&atoms], &attributes)
            }
            _ => outputs.clone(),
        };
        Self { outputs, mask, greedy, layout }
    }

    /// The logits or action values of each discrete entry, with `illegal` for masked choices.
    fn scores(&self, graph: &mut Graph, illegal: f64) -> Vec<Value> {
        let scores = choice_columns(self.layout).map(|columns| {
            let scores = graph.columns(&self.outputs, columns.clone());
            self.mask.iter().fold(scores, |scores, mask| {
                let (legal, illegal) =
                    (graph.columns(mask, columns.clone()), graph.scalar(illegal));
                graph.op("Where", &[&legal, &scores, &illegal])
            })
        });
        scores.collect()
    }

    pub fn q_values(&self, graph: &mut Graph) -> Value {
        let scores = self.scores(graph, ILLEGAL);
        graph.concat(&scores)
    }

    pub fn probabilities(&self, graph: &mut Graph) -> Value {
        let logits = self.scores(graph, ILLEGAL).into_iter();
        let parts: Vec<_> =
            logits.map(|logits| graph.op_with("Softmax", &[&logits], &[("axis", 1)])).collect();
        graph.concat(&parts)
    }

    /// Declares the actions: greedy ones or, given the distribution's spread, drawn ones.
    pub fn act(&self, graph: &mut Graph, spread: Option<&Spread>) {
        let continuous = continuous_columns(self.layout);
        let mut scores = self.scores(graph, f64::NEG_INFINITY);
        let mut amounts =
            (!continuous.is_empty()).then(|| graph.columns(&self.outputs, continuous.clone()));
        if let Some(spread) = spread {
            let item = vec![continuous.end + continuous.len()];
            let noise = graph.input(&Port { name: "noise".into(), kind: Type::FLOAT, item });
            // Neither logarithm below may meet a zero.
            let limits = [f32::MIN_POSITIVE, 1f32.next_down()].map(|it| graph.scalar(it.into()));
            let noise = graph.op("Clip", &[&noise, &limits[0], &limits[1]]);
            self.add_gumbel_noise(graph, &mut scores, &noise);
            amounts = amounts.map(|means| self.draw_gaussian(graph, &means, spread, &noise));
        }
        let choices: Vec<_> = scores
            .iter()
            .map(|scores| graph.op_with("ArgMax", &[scores], &[("axis", 1)]))
            .collect();
        let amounts = amounts.map(|x| {
            let x = if self.greedy == Greedy::Squashed { graph.op("Tanh", &[&x]) } else { x };
            to_env_scale(graph, &x, self.layout)
        });
        declare_actions(graph, &choices, amounts, self.layout);
    }

    /// The largest of `logit - ln(-ln u)` is a draw from the softmax of the logits.
    fn add_gumbel_noise(&self, graph: &mut Graph, logits: &mut [Value], uniform: &Value) {
        for (logits, columns) in logits.iter_mut().zip(choice_columns(self.layout)) {
            let uniform = graph.columns(uniform, columns);
            let noise = ["Log", "Neg", "Log"].iter().fold(uniform, |x, op| graph.op(op, &[&x]));
            *logits = graph.op("Sub", &[logits, &noise]);
        }
    }

    /// The Box-Muller transform takes two columns of `uniform` for each continuous entry.
    fn draw_gaussian(
        &self,
        graph: &mut Graph,
        means: &Value,
        spread: &Spread,
        uniform: &Value,
    ) -> Value {
        let first = continuous_columns(self.layout);
        let second = first.end..first.end + first.len();
        let log_std = match spread {
            Spread::Fixed(log_std) => graph.floats(log_std.iter().map(|&it| it as f32)),
            Spread::Squashed => {
                let log_std = graph.columns(&self.outputs, second.clone());
                let [low, high] = LOG_STD_LIMITS.map(|limit| graph.scalar(limit));
                graph.op("Clip", &[&log_std, &low, &high])
            }
        };
        let [first, second] = [first, second].map(|columns| graph.columns(uniform, columns));
        let (minus_two, turn) = (graph.scalar(-2.0), graph.scalar(TAU));
        let logarithm = graph.op("Log", &[&first]);
        let square = graph.op("Mul", &[&logarithm, &minus_two]);
        let angle = graph.op("Mul", &[&second, &turn]);
        let [radius, cosine, std] =
            [("Sqrt", square), ("Cos", angle), ("Exp", log_std)].map(|(op, x)| graph.op(op, &[&x]));
        let steps = [("Mul", &cosine), ("Mul", &std), ("Add", means)];
        steps.iter().fold(radius, |x, (op, y)| graph.op(op, &[&x, y]))
    }
}

/// `choices` has each discrete entry, and `amounts` all continuous ones.
fn declare_actions(graph: &mut Graph, choices: &[Value], amounts: Option<Value>, layout: &Layout) {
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
