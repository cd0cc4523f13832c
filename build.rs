//! Embeds `kernels/`, translates the structs that kernels share with the host into Rust, and builds
//! the program that runs NVRTC.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let kernels = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("kernels");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=kernels");
    println!("cargo::metadata=include={}", kernels.display());

    let mut headers = String::new();
    for path in glob::glob("kernels/**/*.cuh")? {
        let path = path?;
        let name = path.strip_prefix("kernels")?;
        // An absolute path could be another checkout's, if the two share a target folder.
        let file = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/", {path:?})"#);
        writeln!(headers, "({name:?}, include_str!({file})),")?;
        if let (true, Some(folder)) = (name.ends_with("args.cuh"), name.iter().nth_back(1)) {
            let rust = out.join(format!("{}_args.rs", folder.display()));
            fs::write(rust, translate(&fs::read_to_string(&path)?)?)?;
        }
    }
    fs::write(out.join("headers.rs"), format!("&[{headers}]"))?;
    build_nvrtc_worker(&out)
}

/// Cargo cannot build a program for a library to embed.
fn build_nvrtc_worker(out: &Path) -> Result<(), Box<dyn Error>> {
    let source = "src/device/compile/nvrtc_worker.rs";
    println!("cargo::rerun-if-changed={source}");
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args([source, "--edition=2024", "-Cpanic=abort", "-Cstrip=symbols", "--target"]);
    rustc.arg(env::var("TARGET")?).arg("--out-dir").arg(out);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if !rustc.status()?.success() {
        return Err(format!("{source} did not compile").into());
    }
    Ok(())
}

/// Understands constants, and structs with one field to a line. Pointers become addresses.
/// Deriving `Pod` refuses a struct with padding, so both compilers must lay it out alike.
fn translate(header: &str) -> Result<String, Box<dyn Error>> {
    let mut rust = String::new();
    for line in header.lines() {
        let words: Vec<&str> = line.trim_end_matches(';').split_whitespace().collect();
        match words[..] {
            [] | ["//" | "#pragma" | "#include" | "namespace", ..] | ["}", "//", ..] => {}
            ["constexpr", ty, name, "=", value] => {
                writeln!(rust, "pub const {name}: {ty} = {value};")?;
            }
            ["struct", .., name, "{"] => writeln!(
                rust,
                "#[repr(C)]\n\
                 #[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]\n\
                 pub struct {name} {{"
            )?,
            ["}"] => writeln!(rust, "}}")?,
            [.., ty, name] if ty.ends_with('*') => writeln!(rust, "pub {name}: u64,")?,
            [ty, name] => writeln!(rust, "pub {name}: {ty},")?,
            _ => return Err(format!("args.cuh: cannot translate `{line}`").into()),
        }
    }
    Ok(rust)
}
