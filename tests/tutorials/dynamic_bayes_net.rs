//! Two hidden Markov chains, of which one steers the other and both choose the notes: the dynamic
//! Bayesian network of Pyro's `hmm` and NumPyro's `hmm_enum`.

use sumout::Result;
use sumout::prelude::*;

use crate::{Random, assert_recovers};

fn model(m: &Trace) {
    let [keys, chords] = ["keys", "chords"].map(|name| m.plate(name, 2));
    let [next_key, next_chord] = [keys.alias("next key"), chords.alias("next chord")];
    let notes = m.plate("notes", ..);
    let songs = m.plate("songs", ..);
    let time = songs.plate("time", ..).lengths(m.input("lengths", songs));
    let key_moves = keys.sample("key moves", Dirichlet::new(1.0, next_key));
    let chord_moves = keys.cross(chords).sample("chord moves", Dirichlet::new(1.0, next_chord));
    let chances = keys.cross(chords).cross(notes).sample("chances", Beta::new(1.0, 1.0));
    let state = time.scan([keys.index(0), chords.index(0)], |[key, chord]| {
        let key = time.sample("key", Categorical::new(key_moves.at(key), next_key));
        let moves = chord_moves.at_dims((keys, chords), [key, chord]);
        [key, time.sample("chord", Categorical::new(moves, next_chord))]
    });
    let sounds = Bernoulli::new(chances.at_dims((keys, chords), state));
    time.cross(notes).observe("sounds", sounds, m.flags("sounds", (songs, time, notes)));
}

#[test]
fn it_recovers_the_moves_of_both_chains() -> Result<()> {
    let key_moves = [[0.9, 0.1], [0.2, 0.8]];
    let chord_moves = [[[0.8, 0.2], [0.3, 0.7]], [[0.25, 0.75], [0.9, 0.1]]];
    // Each pair of states favours two notes of its own.
    let favours = |at: usize| at / 8 == at % 8 / 2;
    let chances: Vec<f64> = (0..32).map(|at| if favours(at) { 0.85 } else { 0.1 }).collect();
    let random = &mut Random::new(9);
    let lengths: Vec<usize> = (0..40).map(|song| 30 + song % 21).collect();
    let mut sounds = Vec::new();
    for _ in &lengths {
        let [mut key, mut chord] = [0, 0];
        for _ in 0..50 {
            key = random.category(&key_moves[key]);
            chord = random.category(&chord_moves[key][chord]);
            let own = &chances[16 * key + 8 * chord..][..8];
            sounds.extend(own.iter().map(|&chance| random.coin(chance)));
        }
    }
    let data = Data::new().size("notes", 8).with("lengths", lengths).with("sounds", sounds);
    // States can swap, so the start leans each towards its notes.
    let lean: Vec<f64> = (0..32).map(|at| if favours(at) { 0.5 } else { 0.3 }).collect();
    let nuts = Nuts::new(model).start_at("chances", lean);
    let draws = nuts.chains(1).tune(150).draws(200).run(&data)?;
    assert_recovers(&draws, "key moves", key_moves.as_flattened(), 0.03)?;
    assert_recovers(&draws, "chord moves", chord_moves.as_flattened().as_flattened(), 0.04)?;
    assert_recovers(&draws, "chances", &chances, 0.04)
}
