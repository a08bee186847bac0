//! What `pymusic status` shows of a stack that has a folder: its addresses, its sign-in and its processes.

use anyhow::Result;
use operator::{print_status, print_table};

use crate::Stack;

impl Stack {
    pub async fn print_status(&self, json: bool) -> Result<()> {
        if json {
            println!("{}", serde_json::to_string_pretty(self)?);
            return Ok(());
        }
        println!("Gateway  {}{}", self.gateway, if self.ready { "" } else { " (starting)" });
        println!("Admin    {}  {}", self.admin.email, self.admin.password);
        println!("Kafka    {}", self.kafka);
        if let Some(mail) = &self.mail {
            println!("Mail     {mail}");
        }
        if self.supervisor.is_some() {
            println!();
            let rows = self.processes.iter().map(|(name, ids)| [name.clone(), self.describe(ids)]);
            print_table(["name", "processes"], rows);
        }

        println!();
        if let Err(error) = print_status(&self.deployment(), false).await {
            println!("Lag, dead letters, sagas and mail are unknown: {error:#}");
        }
        Ok(())
    }

    fn describe(&self, ids: &[u32]) -> String {
        let describe = |id| if self.paused.contains(id) { format!("{id} (paused)") } else { format!("{id}") };
        if ids.is_empty() { "down".into() } else { ids.iter().map(describe).collect::<Vec<_>>().join(", ") }
    }
}
