//! What the features `nuts` and `progress` add together.

use sumout::{Data, Draws, Nuts, Result, Trace};

methods! {
    impl['a, M] Nuts<'a, M> where [M: Fn(&Trace)] {
        fn run_with_bar(&self, data: &Data<'_>) -> Result<Draws>;
    }
}
