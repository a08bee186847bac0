//! Makes audio for the sample data and for tests: a music box that wanders over a pentatonic scale.

use std::f32::consts::TAU;

const SAMPLES_PER_SECOND: u32 = 16_000;
const NOTES_PER_SECOND: u32 = 4;
/// Semitones above the lowest note. No two of them clash.
const SCALE: [f32; 8] = [0.0, 2.0, 4.0, 7.0, 9.0, 12.0, 14.0, 16.0];
/// How many earlier notes still ring.
const RINGING: usize = 6;

/// A WAV file. Each name has a tune of its own.
pub fn melody(name: &str, seconds: u16) -> Vec<u8> {
    let dice = uuid::Uuid::new_v5(&uuid::Uuid::nil(), name.as_bytes()).into_bytes();
    let lowest = 220.0 * (f32::from(dice[0] % 8) / 12.0).exp2();
    let pitch =
        |note: usize| lowest * (SCALE[usize::from(dice[note % dice.len()]) % SCALE.len()] / 12.0).exp2();

    let count = u32::from(seconds) * SAMPLES_PER_SECOND;
    let samples = (0..count).flat_map(|sample| {
        let time = sample as f32 / SAMPLES_PER_SECOND as f32;
        let newest = (sample / (SAMPLES_PER_SECOND / NOTES_PER_SECOND)) as usize;
        let ring = |note: usize| {
            let age = time - note as f32 / NOTES_PER_SECOND as f32;
            (TAU * pitch(note) * age).sin() * (age * 200.0).min(1.0) * (-4.0 * age).exp()
        };
        let fade = (f32::from(seconds) - time).min(1.0);
        let level: f32 = (newest.saturating_sub(RINGING)..=newest).map(ring).sum();
        ((level * fade * 9000.0) as i16).to_le_bytes()
    });
    header(2 * count).into_iter().chain(samples).collect()
}

/// Announces one channel of 16-bit samples.
fn header(data_bytes: u32) -> Vec<u8> {
    let number = u32::to_le_bytes;
    let (plain_mono, two_bytes_of_16_bits) = ([1, 0, 1, 0], [2, 0, 16, 0]);
    let rates = [number(SAMPLES_PER_SECOND), number(2 * SAMPLES_PER_SECOND)];
    let format = [*b"fmt ", number(16), plain_mono, rates[0], rates[1], two_bytes_of_16_bits];
    [&[*b"RIFF", number(36 + data_bytes), *b"WAVE"][..], &format, &[*b"data", number(data_bytes)]]
        .concat()
        .concat()
}
