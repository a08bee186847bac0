//! What each service last said about itself, so that the API documents and the flow map stay whole while a service is
//! down.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use runtime::{Error, Result};
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use crate::services::Services;

pub type ByService<T> = BTreeMap<&'static str, T>;

/// The answers to one internal route.
#[derive(Clone)]
pub struct Answers<T> {
    services: Services,
    path: &'static str,
    last: Arc<Mutex<ByService<T>>>,
}

impl<T: Clone + DeserializeOwned> Answers<T> {
    pub fn new(services: &Services, path: &'static str) -> Self {
        Self { services: services.clone(), path, last: Arc::default() }
    }

    /// Asks again, and leaves out only the services that have never answered.
    pub async fn known(&self) -> ByService<T> {
        let ask = (self.services.on_kafka())
            .map(|client| async { Some((client.service(), client.get(self.path).await.ok()?)) });
        let answers = join_all(ask).await;
        let mut last = self.last.lock().await;
        last.extend(answers.into_iter().flatten());
        last.clone()
    }

    /// Asks again, and fails if some service has never answered.
    pub async fn all(&self) -> Result<ByService<T>> {
        let known = self.known().await;
        match self.missing_from(&known) {
            Some(name) => Err(Error::Unavailable(format!("The {name} service has not answered yet."))),
            None => Ok(known),
        }
    }

    /// Asks only if an answer is missing, so that it is there before anyone needs it.
    pub async fn fill_gaps(self) -> Result<()> {
        let has_gap = self.missing_from(&*self.last.lock().await).is_some();
        if has_gap {
            self.known().await;
        }
        Ok(())
    }

    fn missing_from(&self, known: &ByService<T>) -> Option<&'static str> {
        self.services.on_kafka().map(|client| client.service()).find(|name| !known.contains_key(name))
    }
}
