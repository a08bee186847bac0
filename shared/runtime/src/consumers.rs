//! Runs a service's inboxes as all of them should run: reported to the console, and obeying the demo's switches.

use std::time::Duration;

use contracts::operations::Flows;
use inbox::Inbox;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::CallError;
use crate::faults::Switches;

/// Ids outlive their events, so that an event which is still on a topic is never handled twice.
const IDS_OUTLIVE_EVENTS: u32 = 2;

/// From [`Service::consumers`](crate::Service::consumers).
#[derive(Clone)]
pub struct Consumers {
    pub(crate) flows: watch::Sender<Flows>,
    pub(crate) switches: Switches,
    pub(crate) retention: Option<Duration>,
    pub(crate) service_stop: CancellationToken,
}

impl Consumers {
    /// Registers `inbox` now. The future runs it until `stop`.
    pub fn run<A>(self, inbox: Inbox<A>, stop: CancellationToken) -> impl Future<Output = ()>
    where
        A: Send + Sync + 'static,
    {
        let mut inbox = inbox.outage_when(|error| error.downcast_ref().is_some_and(CallError::is_outage));
        if self.switches.in_demo {
            let switches = self.switches.clone();
            inbox = inbox.check_with(move |json| switches.check_event(json));
        }
        if let Some(retention) = self.retention {
            inbox = inbox.keep_ids_for(retention * IDS_OUTLIVE_EVENTS);
        }
        let event_types = inbox.subscriptions().into_iter().map(|handled| handled.event_type.to_owned());
        self.flows.send_modify(|flows| {
            drop(flows.consumers.insert(inbox.name().to_owned(), event_types.collect()))
        });

        async move {
            self.switches.pausable(|faults| faults.pause_consumers, stop, |stop| inbox.run(stop)).await;
            // The console goes on showing the lag of a service that is down, but not of a retired consumer.
            if !self.service_stop.is_cancelled() {
                self.flows.send_modify(|flows| drop(flows.consumers.remove(inbox.name())));
            }
        }
    }
}
