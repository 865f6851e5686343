//! The product as users meet it: real processes and real files. One binary, to keep the build short.

mod bad_input;
mod check;
mod checkpoints;
mod damage;
mod evaluation;
mod faults;
mod files;
mod fine_tuning;
mod fixed_seed;
mod learning;
mod live_folder;
mod manual;
mod onnx_cases;
mod own_settings;
mod pages;
mod policies;
mod policy_outputs;
mod resume;
mod run_folder;
mod sandbox;
mod settings_page;
mod signals;
mod trained;
mod variants;
mod walk;
