//! Logs, traces and metrics for one process.

use std::collections::HashMap;
use std::io::{IsTerminal, stderr};
use std::time::Duration;
use std::{env, thread};

use anyhow::Context;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use opentelemetry::global::get_text_map_propagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Span, warn};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, fmt};

const DEFAULT_LOG: &str = "info,sqlx=warn,lofty=off";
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
        let filter = EnvFilter::try_new(env::var("RUST_LOG").as_deref().unwrap_or(DEFAULT_LOG));
        let logs = fmt::layer().with_writer(stderr).with_ansi(stderr().is_terminal());
        let spans =
            traces.as_ref().map(|traces| tracing_opentelemetry::layer().with_tracer(traces.tracer(service)));
        // Each has its own filter, so that quieter logs do not put an end to traces.
        tracing_subscriber::registry()
            .with(logs.with_filter(filter.context("RUST_LOG is not valid")?))
            .with(spans.map(|spans| spans.with_filter(EnvFilter::new(DEFAULT_LOG))))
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
    let resource = Resource::builder().with_service_name(service).build();
    Ok(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource).build())
}
