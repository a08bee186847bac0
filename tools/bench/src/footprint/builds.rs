//! The time of a cold build and the size of the image. They take many minutes, so they are measured on request.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

pub async fn print(folder: &Path) -> Result<()> {
    let (target, started) = (folder.join("cold"), Instant::now());
    let build = ["build", "--locked", "--release", "--workspace", "--bin", "pymusic", "--target-dir"];
    output(Command::new("cargo").args(build).arg(&target)).await?;
    let megabytes = fs::metadata(target.join("release/pymusic"))?.len() >> 20;
    println!("A cold build took {:.0?}, and pymusic has {megabytes} MB", started.elapsed());
    fs::remove_dir_all(target)?;

    match image_megabytes().await {
        Ok(megabytes) => println!("The image has {megabytes} MB"),
        Err(error) => println!("The image was not measured: {error:#}"),
    }
    Ok(())
}

async fn image_megabytes() -> Result<u64> {
    let image = output(Command::new("docker").args(["build", "--quiet", "."])).await?;
    let bytes =
        output(Command::new("docker").args(["image", "inspect", "--format={{.Size}}", &image])).await?;
    Ok(bytes.parse::<u64>()? >> 20)
}

async fn output(command: &mut Command) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let child = command.stdout(Stdio::piped()).spawn().with_context(|| format!("cannot run {program}"))?;
    let output = child.wait_with_output().await?;
    ensure!(output.status.success(), "{program} failed");
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
