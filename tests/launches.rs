//! What the benchmarks' steps would ask of an H100. No card is needed.

#![cfg(any(feature = "cuda", feature = "wgpu"))]
#![allow(dead_code)]

#[path = "../examples/dmm/model.rs"]
mod dmm;
#[path = "../examples/hierarchy/data.rs"]
mod hierarchy;
#[path = "../benches/elbo/classic/models.rs"]
mod models;

use expect_test::expect;
use sumout::prelude::*;
use sumout::{Card, ErrorKind, Guide, LaunchReport};

/// The report in f32. That in f64 has much the same launches.
fn on_h100(model: impl Fn(&Trace), guide: impl Guide, sizes: &[(&str, usize)]) -> LaunchReport {
    let data = sizes.iter().fold(Data::new(), |data, &(name, size)| data.size(name, size));
    let svi = Svi::new(model, guide);
    let narrow = svi.forecast_launches(Card::h100(), &data).unwrap();
    let wide = svi.precision(Precision::F64).forecast_launches(Card::h100(), &data).unwrap();
    assert!(wide.launches <= 2 * narrow.launches, "{narrow}\n{wide}");
    narrow
}

/// That of the kernel which moves the most.
fn occupancy(report: &LaunchReport) -> f64 {
    report.kernels.iter().max_by_key(|kernel| kernel.bytes_moved).unwrap().occupancy
}

/// The share of its threads that the card holds if each has 128 registers. The kernels that keep
/// many sums have 126 to 255, by NVRTC's count.
const FULL_WITH_MANY_REGISTERS: f64 = 0.25;

#[test]
fn a_mixture_reads_its_points_once_on_all_threads() {
    let report = on_h100(models::gmm, AutoDelta::new(), &[("points", 10_000_000)]);
    expect![[r#"
          moved  launches  steps  threads  occupancy  sites          work
          200 B         1      1      128         0%  weights, z     serial: pass [] in teams of 128 (1)
        40.1 MB         1      1   270336       100%  z, x           concurrent: pass [points] alone, by fours (2112)
        59.2 kB         1      1      896         0%                 concurrent: finish 7 by 128 (7)
          200 B         1      1      128         0%  weights, z     serial: pass [] in teams of 128 (1)
          168 B         1      1      128         0%  weights, locs  serial: pass [] in teams of 128 (1)
        a step is 5 launches of 5 kernels, and moves 40.1 MB"#]]
    .assert_eq(&format!("{report:#}"));
    assert!((40_000_000..41_000_000).contains(&report.bytes_moved));
    assert_eq!(occupancy(&report), 1.0);
}

#[test]
fn a_wide_mixture_fills_the_card() {
    let report = on_h100(models::gmm_wide, AutoDelta::new(), &[("points", 200_000)]);
    assert!(occupancy(&report) >= FULL_WITH_MANY_REGISTERS);
    expect![[r#"
           moved  launches  steps  threads  occupancy  sites         work
          4.1 kB         1      1      128         0%  x, scales     serial: pass [] in teams of 128 (1)
          7.0 MB         1      1    67584        25%  x, z          concurrent: pass [points] alone (528)
        579.8 kB         1      1    17536         6%                concurrent: finish 274 by 64 (137)
          6.1 kB         1      1      128         0%  scales, locs  serial: pass [] in teams of 128 (1)
          7.6 kB         1      1      128         0%  locs, scales  serial: pass [] in teams of 128 (1)
        a step is 5 launches of 5 kernels, and moves 7.6 MB"#]]
    .assert_eq(&format!("{report:#}"));
}

#[test]
fn a_regression_fills_the_card() {
    let report = on_h100(models::logistic, AutoNormal::new(), &[("rows", 100_000)]);
    assert!(occupancy(&report) >= FULL_WITH_MANY_REGISTERS);
    expect![[r#"
           moved  launches  steps  threads  occupancy  sites  work
          1.3 kB         1      1      128         0%  w      serial: pass [] in teams of 128 (1)
         22.2 MB         1      1   100096        37%  y      concurrent: pass [rows] alone (782)
        172.3 kB         1      1     3584         1%         concurrent: finish 55 by 64 (28)
          1.3 kB         1      1      128         0%  w      serial: pass [] in teams of 128 (1)
          3.0 kB         1      1      128         0%  w      serial: pass [] in teams of 128 (1)
        a step is 5 launches of 5 kernels, and moves 22.4 MB"#]]
    .assert_eq(&format!("{report:#}"));
}

#[test]
fn a_hierarchy_fills_the_card() {
    let report = on_h100(models::hierarchy, AutoNormal::new(), &[("rows", hierarchy::ROWS)]);
    assert_eq!(occupancy(&report), 1.0);
    expect![[r#"
           moved  launches  steps  threads  occupancy  sites    work
           256 B         1      1      128         0%  b1, b0   serial: pass [] in teams of 128 (1)
          8.6 kB         1      1      256         0%  b2, b1   concurrent: pass [level1] alone (2)
          1.5 kB         1      1      128         0%  b0, b1   serial: finish 10 by 1 (1); pass [] in teams of 128 (1) | clear 151 (1) | clear 151 (1)
         34.8 kB         1      1      640         0%  b3, b2   concurrent: pass [level2] alone (5)
         12.6 kB         1      1      128         0%  b1, b2   serial: finish 4 by 1 (1); pass [] in teams of 128 (1) | clear 576 (1) | clear 576 (1)
        230.0 kB         1      1     4608         2%  b4, b3   concurrent: pass [level3] alone (36)
         67.3 kB         1      1      128         0%  b2, b3   serial: finish 4 by 4 (1); pass [] alone (1) | pass [level2] alone (1); pass [] alone (1) | clear 4587 (1) | clear 4587 (1)
          5.1 MB         1      1   158208        59%  b4       concurrent: pass [level4] alone (1236)
          9.9 kB         1      1      128         0%           serial: finish 2 by 128 (1)
        871.7 kB         1      1   162944        60%  b4, b3   concurrent: pass [] alone (1) | pass [level3] alone (36) | clear 158199 (1236)
         26.5 MB         1      1   270464       100%  y        concurrent: finish 2 by 4 (1) | pass [rows] alone (2112)
         16.9 kB         1      1      128         0%           serial: finish 2 by 128 (1)
          5.1 MB         1      1   158336        59%  b4, eps  concurrent: pass [] alone (1) | pass [level4] alone (1236)
          9.9 kB         1      1      128         0%           serial: finish 2 by 128 (1); pass [] alone (1)
          8.7 kB         1      1      128         0%  b1, b0   serial: pass [] in teams of 128 (1)
          9.1 MB         1      1   162944        60%  b4, b3   concurrent: pass [level2] alone (1) | pass [level3] alone (36) | pass [level4] alone (1236)
        a step is 16 launches of 16 kernels, and moves 47.1 MB"#]].assert_eq(&format!("{report:#}"));
}

#[test]
fn a_deep_markov_model_takes_few_launches() {
    let widths = dmm::Widths { latent: 32, state: 256, transition: 128, emitter: 64, outputs: 13 };
    let sizes = [("batch", 32), ("time", 100)];
    let report = on_h100(|m| widths.model(m), |g: &Trace| widths.guide(g), &sizes);
    assert!(report.launches <= 600, "{report}");
    expect![[r#"
           moved  launches  steps  threads  occupancy  sites             work
        131.1 MB         1    100    16384         6%  gru, prior.0      persistent, 512 wide: pass [batch] in teams of 512 (32)
        128.1 MB         1    100    16384         6%  gru               persistent, 512 wide: pass [batch] in teams of 512 (32)
         54.5 MB         1      1    66560        25%  gru               concurrent: product [1, 768, 256, 3200] by 128 × 64 in 11 parts (264) | pass [state] in teams of 128 (256)
         24.4 MB         1      1    65792        24%  gru               concurrent: product [1, 3200, 32, 768] by 64 × 32 in 5 parts (250) | product [1, 32, 768, 3200] by 32 × 64 in 22 parts (264)
         19.7 MB         1      1   270464       100%  gru               concurrent: pass [] alone (1) | pass [state] alone, across [time, batch] (2112)
         15.6 MB         1    100    16384         6%  q.2, q.0          persistent, 512 wide: pass [batch] in teams of 512 (32)
         13.9 MB         1    100    16384         6%  q.2, q.0          persistent, 512 wide: pass [batch] in teams of 512 (32)
         12.1 MB         1      1    58496        22%  prior.0           concurrent: pass [] alone (1) | product [1, 3200, 256, 128] by 64 × 64 in 1 parts (200) | product [1, 128, 256, 3200] by 64 × 32 in 16 parts (256)
         11.3 MB         1    100     8192         3%                    persistent, 256 wide: pass [batch] in teams of 256 (32)
         10.4 MB         1      1    76928        28%  gru, z            concurrent: product [1, 3200, 768, 32] by 64 × 64 in 1 parts (600) | pass [batch] in teams of 4 (1)
          9.4 MB         1      1   196736        73%                    concurrent: finish 196608 by 1 (1536) | finish 2 by 16 (1)
          7.6 MB         1      1    67840        25%  q.2, q.0          concurrent: product [1, 64, 128, 3200] by 32 × 32 in 33 parts (264) | product [1, 45, 128, 3200] by 16 × 64 in 44 parts (264) | pass [latent] in teams of 8 (2)
          7.2 MB         1      1   106752        39%  gru, prior.0      concurrent: pass [state] alone, across [latent] (64) | pass [state] alone, across [gru gates] (1) | pass [state] alone, across [gru gates] (1) | pass [state] alone, across [transition] (256) | pass [state in] alone, across [state] (512)
          6.7 MB         1      1    25600         9%  prior.0           concurrent: product [1, 3200, 128, 256] by 64 × 32 in 1 parts with an epilogue (200)
          6.1 MB         1      1    59520        22%  prior.2, z        concurrent: product [1, 3200, 128, 64] by 64 × 32 in 1 parts (200) | product [1, 64, 128, 3200] by 32 × 32 in 33 parts (264) | pass [batch] in teams of 4 (1)
          6.0 MB         1      1   274560       100%  prior.0, prior.2  concurrent: pass [] alone (1) | pass [transition] alone, across [time, batch] (2112) | pass [transition] alone, across [latent] (32)
                  and 38 more kernels
        a step is 54 launches of 54 kernels, and moves 511.0 MB"#]].assert_eq(&report.to_string());
}

#[test]
fn a_card_that_cannot_exist_or_hold_the_data_is_refused() {
    let svi = Svi::new(models::gmm, AutoDelta::new());
    let refusal = |change: fn(&mut Card)| {
        let mut card = Card::h100();
        change(&mut card);
        svi.forecast_launches(card, &Data::new().size("points", 1_000_000)).unwrap_err()
    };
    assert!(refusal(|card| card.multiprocessors = 0).to_string().contains("not 0 of 2048"));
    assert_eq!(refusal(|card| card.memory_bytes = 1_000_000).kind(), ErrorKind::TooLarge);
}
