//! Logs, traces and metrics for one process.

use std::collections::HashMap;
use std::io::{IsTerminal, stderr};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::Context;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use opentelemetry::global::get_text_map_propagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Metadata, Span, warn};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::fmt::writer::MakeWriterExt;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, fmt};

const DEFAULT_LOG: &str = "info,sqlx=warn,lofty=off";
/// However quiet the logs are, these spans stay: they make the traces, and put the request's id on each warning.
const REQUEST_SPANS: &str = "events::cause=info,gateway::layers::trace=info";
const SECONDS_BUCKETS: &[f64] =
    &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
/// Histograms keep every sample until it is folded into the buckets, so that must not wait for a scrape.
const UPKEEP_PERIOD: Duration = Duration::from_secs(5);

/// Keep this until the process ends. Dropping it sends the last spans.
pub struct Telemetry {
    metrics: PrometheusHandle,
    traces: Option<SdkTracerProvider>,
}

impl Telemetry {
    /// Logs as `RUST_LOG` says, and exports spans if an `OTEL_EXPORTER_OTLP_*ENDPOINT` is set.
    pub fn init(service: &'static str) -> anyhow::Result<Self> {
        let traces = exports_spans().then(|| span_exporter(service)).transpose()?;
        let wanted = env::var("RUST_LOG").ok().filter(|wanted| !wanted.is_empty());
        let filter =
            EnvFilter::try_new(format!("{},{REQUEST_SPANS}", wanted.as_deref().unwrap_or(DEFAULT_LOG)));
        let logs = fmt::layer().with_writer(stderr.with_filter(few_kafka_errors()));
        let logs = logs.with_ansi(stderr().is_terminal());
        let tracer = traces.as_ref().map(|traces| traces.tracer(service));
        let spans = tracer.map(|tracer| tracing_opentelemetry::layer().with_tracer(tracer));
        // One filter for all layers: with a filter on each layer, tracing can drop whatever follows one of sqlx's queries.
        tracing_subscriber::registry()
            .with(filter.context("RUST_LOG is not valid")?)
            .with(logs)
            .with(spans)
            .try_init()?;

        let metrics = PrometheusBuilder::new().set_buckets(SECONDS_BUCKETS)?.install_recorder()?;
        let upkeep = metrics.clone();
        thread::spawn(move || {
            loop {
                thread::sleep(UPKEEP_PERIOD);
                upkeep.run_upkeep();
            }
        });
        Ok(Self { metrics, traces })
    }

    /// Whether spans leave this process.
    pub fn exports_spans(&self) -> bool {
        self.traces.is_some()
    }

    /// Renders the page that Prometheus scrapes.
    pub fn metrics(&self) -> impl Fn() -> String + Clone + Send + Sync + use<> {
        let metrics = self.metrics.clone();
        move || metrics.render()
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.traces.as_ref().map(SdkTracerProvider::shutdown) {
            warn!(%error, "the last spans were not exported");
        }
    }
}

/// Makes `span` a child of `traceparent`, and returns the `traceparent` for its own children, if it is exported.
pub fn join_trace(span: &Span, traceparent: Option<&str>) -> Option<String> {
    const NAME: &str = "traceparent";
    get_text_map_propagator(|w3c| {
        let mut carrier: HashMap<_, _> =
            traceparent.map(|parent| (NAME.to_owned(), parent.to_owned())).into_iter().collect();
        span.set_parent(w3c.extract(&carrier)).ok()?;
        w3c.inject_context(&span.context(), &mut carrier);
        carrier.remove(NAME)
    })
}

fn exports_spans() -> bool {
    ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
        .iter()
        .any(|name| env::var(name).is_ok_and(|endpoint| !endpoint.is_empty()))
}

fn span_exporter(service: &'static str) -> anyhow::Result<SdkTracerProvider> {
    opentelemetry::global::set_text_map_propagator(TraceContextPropagator::new());
    let exporter =
        SpanExporter::builder().with_http().build().context("OTEL_EXPORTER_OTLP_* is not valid")?;
    let resource = Resource::builder()
        .with_service_name(env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| service.into()))
        .build();
    Ok(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource).build())
}

/// Lets through one error a second from Kafka's client. In an outage it reports every refused connection, twice.
fn few_kafka_errors() -> impl Fn(&Metadata) -> bool {
    let (started, last_second) = (Instant::now(), AtomicU64::new(u64::MAX));
    move |line| {
        if *line.level() != Level::ERROR || !line.target().contains("rdkafka") {
            return true;
        }
        let second = started.elapsed().as_secs();
        last_second.swap(second, Ordering::Relaxed) != second
    }
}
