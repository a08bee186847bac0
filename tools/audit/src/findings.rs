//! What one check has found.

use anyhow::Result;
use operator::printable;

use crate::answer::NoAnswer;

/// How many findings a check prints. The rest are only counted, so memory does not grow with the damage.
const SHOWN: usize = 20;

#[derive(Default, PartialEq)]
pub struct Findings {
    first: Vec<String>,
    count: usize,
    pub lacks_answers: bool,
}

impl Findings {
    pub fn add(&mut self, finding: String) {
        self.count += 1;
        if self.first.len() < SHOWN {
            self.first.push(printable(&finding));
        }
    }

    /// A service that cannot answer fails the check, and the audit goes on. Any other error is passed on.
    pub fn add_if_unanswered(&mut self, outcome: Result<()>) -> Result<()> {
        if let Err(error) = outcome {
            self.add(error.downcast::<NoAnswer>()?.to_string());
            self.lacks_answers = true;
        }
        Ok(())
    }

    /// Counts findings that have no text, such as a slice's differences beyond its examples.
    pub fn add_unnamed(&mut self, count: usize) {
        self.count += count;
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Prints the check's outcome, and returns its name if it failed.
    pub fn show(&self, name: &'static str, claim: &str) -> Option<&'static str> {
        println!("{:6}  {name:13}  {claim}", if self.is_empty() { "ok" } else { "FAILED" });
        for finding in &self.first {
            println!("        {finding}");
        }
        if self.count > self.first.len() {
            println!("        and {} more", self.count - self.first.len());
        }
        (!self.is_empty()).then_some(name)
    }
}
