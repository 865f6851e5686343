//! Links the BLAS library and compiles the CUDA kernels, if features ask for them. The default
//! build does neither.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_INTEL_MKL").is_some() {
        link_mkl();
    } else if env::var_os("CARGO_FEATURE_CBLAS").is_some() {
        println!("cargo::rustc-link-lib=openblas");
    }
    if env::var_os("CARGO_FEATURE_CUDA").is_some()
        && let Err(problem) = compile_kernels()
    {
        problem.lines().for_each(|line| println!("cargo::error={line}"));
    }
}

/// Intel's wheel has the library only under a versioned name, which `-l` would not find.
fn link_mkl() {
    println!("cargo::rerun-if-env-changed=MKLROOT");
    let found = env::var_os("MKLROOT").and_then(|root| {
        let folder = PathBuf::from(root).join("lib");
        let names = fs::read_dir(&folder)
            .ok()?
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        Some((names.filter(|name| name.starts_with("libmkl_rt.")).min()?, folder))
    });
    match found {
        Some((name, folder)) => {
            println!("cargo::rustc-link-search=native={}", folder.display());
            println!("cargo::rustc-link-lib=dylib:+verbatim={name}");
        }
        None => println!(
            "cargo::error=the `intel-mkl` feature needs $MKLROOT/lib/libmkl_rt.so*. \
             Install `mkl` with pip or from conda-forge, and set MKLROOT to that environment's folder"
        ),
    }
}

fn setting(name: &str) -> Option<std::ffi::OsString> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Writes `kernels.ptx`, and tells the crate which drivers and GPUs can load it.
fn compile_kernels() -> Result<(), String> {
    println!("cargo::rerun-if-changed=kernels");
    let arch = setting("THORNDIKE_CUDA_ARCH").unwrap_or("compute_75".into()).display().to_string();
    let capability = arch.strip_prefix("compute_").and_then(|digits| digits.parse::<u16>().ok());
    let capability = capability
        .ok_or(format!("THORNDIKE_CUDA_ARCH is `{arch}`, but must have the form `compute_75`"))?;

    let nvcc = PathBuf::from(setting("NVCC").unwrap_or("nvcc".into()));
    let about = run(Command::new(&nvcc).arg("--version"))?;
    let release = about.split("release ").nth(1).and_then(|rest| {
        let (major, minor) = rest.split(',').next()?.split_once('.')?;
        Some(1000 * major.parse::<u32>().ok()? + 10 * minor.parse::<u32>().ok()?)
    });
    let release =
        release.ok_or(format!("`{} --version` names no release of CUDA", nvcc.display()))?;
    println!("cargo::rustc-env=THORNDIKE_NVCC_VERSION={release}");
    println!("cargo::rustc-env=THORNDIKE_CUDA_CAPABILITY={capability}");

    let ptx = Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("kernels.ptx");
    // Only the multiply-adds that the source spells out are fused, as on the CPU.
    let flags = ["-ptx", "-std=c++17", "--fmad=false", "-arch", &arch, "kernels/all.cu", "-o"];
    run(Command::new(&nvcc).args(flags).arg(ptx)).map(drop)
}

fn run(nvcc: &mut Command) -> Result<String, String> {
    let name = nvcc.get_program().display().to_string();
    let output = nvcc.output().map_err(|error| {
        format!(
            "the `cuda` feature needs nvcc, and `{name}` could not be run: {error}\n\
             Install the CUDA toolkit, 12.0 or later and no newer than the driver, and put nvcc on PATH or set NVCC to it.\n\
             Or: pip install --target DIR nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-cuda-runtime==13.0.96\n\
             and set NVCC to the full path of DIR/nvidia/cu13/bin/nvcc"
        )
    })?;
    let [out, errors] =
        [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
    if output.status.success() { Ok(out) } else { Err(format!("`{name}` failed:\n{out}{errors}")) }
}
