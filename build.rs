//! Links the BLAS library that a feature asks for. The default build links nothing.

use std::{env, fs, path::PathBuf};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_INTEL_MKL").is_some() {
        link_mkl();
    } else if env::var_os("CARGO_FEATURE_CBLAS").is_some() {
        println!("cargo::rustc-link-lib=openblas");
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
