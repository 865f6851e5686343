//! The messages of TensorBoard's histogram, text and hyperparameter tabs.

use protobuf::{Message, well_known_types::Value};
use tensorboard_proto::api;
use tensorboard_proto::plugin_hparams::{HParamsPluginData, SessionEndInfo, SessionStartInfo};
use tensorboard_proto::summary::{Summary, Summary_Value};
use tensorboard_proto::types::DataType;

use super::tensorboard::unix_seconds;
use crate::Status;
use crate::file::Flat;

/// `values` are finite.
pub(super) fn histogram(tag: &str, values: &[f64]) -> Summary {
    const BUCKETS: usize = 30;
    let min = values.iter().copied().fold(f64::INFINITY, f64::min);
    let max = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let buckets = if min < max { BUCKETS } else { 1 };
    let width = (max - min) / buckets as f64;
    let mut counts = vec![0.0; buckets];
    for value in values {
        counts[(((value - min) / width) as usize).min(buckets - 1)] += 1.0;
    }
    let limits: Vec<_> = (0..buckets).rev().map(|above| max - width * above as f64).collect();
    let (sum, squares) = (values.iter().sum(), values.iter().map(|value| value * value).sum());
    tensorboard_rs::summary::histogram_raw(
        tag,
        min,
        max,
        values.len() as f64,
        sum,
        squares,
        &limits,
        &counts,
    )
}

/// TensorBoard renders text as Markdown, in which only an indented block stays as it is.
pub(super) fn code(tag: &str, text: &str) -> Summary {
    let block: String = text.lines().map(|line| format!("    {line}\n")).collect();
    let mut value = for_plugin("text", &format!("{tag}/text_summary"));
    value.mut_tensor().set_dtype(DataType::DT_STRING);
    value.mut_tensor().mut_string_val().push(block.into_bytes());
    single(value)
}

pub(super) fn session_start(settings: Vec<(String, Flat)>) -> Summary {
    let mut start =
        SessionStartInfo { start_time_secs: unix_seconds(), ..SessionStartInfo::default() };
    for (path, setting) in settings.into_iter().filter(|(path, _)| !path.is_empty()) {
        let value: &mut Value = start.hparams.entry(path).or_default();
        match setting {
            Flat::Number(number) => value.set_number_value(number),
            Flat::Bool(flag) => value.set_bool_value(flag),
            Flat::Text(text) => value.set_string_value(text),
        }
    }
    hparams("_hparams_/session_start_info", |data| data.set_session_start_info(start))
}

pub(super) fn session_end(status: Status) -> Summary {
    let status = match status {
        Status::Finished => api::Status::STATUS_SUCCESS,
        Status::Interrupted => api::Status::STATUS_UNKNOWN,
        Status::Failed => api::Status::STATUS_FAILURE,
    };
    let end = SessionEndInfo { status, end_time_secs: unix_seconds(), ..SessionEndInfo::default() };
    hparams("_hparams_/session_end_info", |data| data.set_session_end_info(end))
}

fn hparams(tag: &str, fill: impl FnOnce(&mut HParamsPluginData)) -> Summary {
    let mut data = HParamsPluginData::new();
    fill(&mut data);
    let content = data.write_to_bytes().expect("the message has no required fields");
    let mut value = for_plugin("hparams", tag);
    value.mut_metadata().mut_plugin_data().set_content(content);
    single(value)
}

fn for_plugin(plugin: &str, tag: &str) -> Summary_Value {
    let mut value = Summary_Value { tag: tag.to_owned(), ..Summary_Value::default() };
    value.mut_metadata().mut_plugin_data().set_plugin_name(plugin.to_owned());
    value
}

fn single(value: Summary_Value) -> Summary {
    Summary { value: vec![value].into(), ..Summary::default() }
}
