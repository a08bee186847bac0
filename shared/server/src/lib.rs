//! What every HTTP process needs: an accept loop, problem replies and telemetry.
