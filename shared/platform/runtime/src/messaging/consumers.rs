//! Runs a service's inboxes as all of them should run: reported to the console, and obeying the demo's switches.

use std::time::Duration;

use api::status::Flows;
use faults::Switches;
use inbox::Inbox;
use kafka_admin::Topics;
use kafka_admin::retention::{IDS_OUTLIVE_EVENTS, events_leave_before};
use rpc::CallError;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// An inbox that starts before its topics exist logs errors until they do. But a user who may not create topics never
/// hears that they exist, so the inbox does not wait for ever.
const WAIT_FOR_TOPICS: Duration = Duration::from_secs(5);

/// From [`Service::consumers`](crate::Service::consumers).
#[derive(Clone)]
pub struct Consumers {
    pub(crate) flows: watch::Sender<Flows>,
    pub(crate) switches: Switches,
    pub(crate) topics: Topics,
    pub(crate) service_stop: CancellationToken,
}

impl Consumers {
    /// Registers `inbox` now, and has its topics created. The future runs it until `stop`.
    pub fn run<A>(self, inbox: Inbox<A>, stop: CancellationToken) -> impl Future<Output = ()>
    where
        A: Clone + Send + Sync + 'static,
    {
        let mut inbox = inbox.outage_when(|error| error.downcast_ref().is_some_and(CallError::is_outage));
        if self.switches.in_demo {
            let switches = self.switches.clone();
            inbox = inbox.check_with(move |json| switches.check_event(json));
        }
        let event_types = inbox.subscriptions().into_iter().map(|handled| handled.event_type.to_owned());
        self.flows.send_modify(|flows| {
            drop(flows.consumers.insert(inbox.name().to_owned(), event_types.collect()))
        });

        let creating = self.topics.create(inbox.topics());

        async move {
            stop.run_until_cancelled(timeout(WAIT_FOR_TOPICS, creating)).await;
            if let Some(retention) = self.topics.retention {
                let age = retention * IDS_OUTLIVE_EVENTS;
                self.run_until_ids_may_go(&inbox, age, stop.child_token()).await;
                inbox = inbox.keep_ids_for(age);
            }
            self.run_unless_paused(&inbox, stop).await;
            // The console goes on showing the lag of a service that is down, but not of a retired consumer.
            if !self.service_stop.is_cancelled() {
                self.flows.send_modify(|flows| drop(flows.consumers.remove(inbox.name())));
            }
        }
    }

    /// Keeps every id until Kafka confirms that no event gets as old as `age`, which it may never do.
    async fn run_until_ids_may_go<A>(&self, inbox: &Inbox<A>, age: Duration, stop: CancellationToken)
    where
        A: Clone + Send + Sync + 'static,
    {
        let (kafka, topics) = (&self.topics.kafka, inbox.topics());
        let confirm = async {
            if stop.run_until_cancelled(events_leave_before(kafka, &topics, age)).await == Some(true) {
                stop.cancel();
            }
        };
        tokio::join!(self.run_unless_paused(inbox, stop.clone()), confirm);
    }

    async fn run_unless_paused<A>(&self, inbox: &Inbox<A>, stop: CancellationToken)
    where
        A: Clone + Send + Sync + 'static,
    {
        self.switches.pausable(|faults| faults.pause_consumers, stop, |stop| inbox.run(stop)).await;
    }
}
