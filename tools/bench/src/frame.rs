//! The method that every benchmark follows: the sides take turns, and the median counts.

use std::fmt::Debug;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

pub struct Bench {
    /// Empty at the start. It keeps the last run's settings and logs.
    pub folder: PathBuf,
    /// How long a timed run lasts.
    pub seconds: u64,
    pub rounds: u8,
    target: PathBuf,
}

/// One side's figure from each round.
#[derive(Clone, Default)]
pub struct Runs(pub Vec<f64>);

impl Bench {
    pub fn new(name: &str, rounds: u8, seconds: u64) -> Result<Self> {
        let program = env::current_exe()?;
        let target = program.ancestors().nth(2).context("bench must run from cargo's target folder")?;
        let folder = target.join("bench").join(name);
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        Ok(Self { folder, seconds, rounds, target: target.to_owned() })
    }

    /// One of our own programs, always from the release build.
    pub fn program(&self, name: &str) -> Result<PathBuf> {
        let program = self.target.join("release").join(name);
        ensure!(program.is_file(), "{name} is not built. Run: cargo build --release --bin {name}");
        Ok(program)
    }

    /// Measures each side in turn, round after round, so that a change in the machine meets them all.
    /// `measure` must fail if the side's results are wrong.
    pub async fn alternate<Side: Debug + Copy, const N: usize>(
        &self,
        what: &str,
        sides: [Side; N],
        mut measure: impl AsyncFnMut(Side) -> Result<f64>,
    ) -> Result<[Runs; N]> {
        let mut all = sides.map(|_| Runs::default());
        for round in 1..=self.rounds {
            for (side, runs) in sides.into_iter().zip(&mut all) {
                let figure = measure(side).await.with_context(|| format!("{what}: {side:?} failed"))?;
                eprintln!("{what}, round {round}: {side:?} {figure:.2}");
                runs.0.push(figure);
            }
        }
        Ok(all)
    }
}

impl Runs {
    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// By nearest rank.
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let rank = (sorted.len() * percent).div_ceil(100);
        sorted.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
    }
}
