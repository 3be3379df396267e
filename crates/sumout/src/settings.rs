//! The settings that everything which runs a model shares.

/// The builder methods that set a field `resources`.
macro_rules! resource_settings {
    () => {
        /// Where to run. The default is [`Device::Cpu`](crate::Device::Cpu).
        pub fn device(mut self, device: sumout_runtime::Device) -> Self {
            self.resources.device = device;
            self
        }

        /// The type of the numbers. The default is f32, but f64 for samplers and their densities;
        /// [`Svi::fit`](crate::Svi::fit) chooses.
        pub fn precision(mut self, precision: sumout_ir::Precision) -> Self {
            self.resources.precision = precision;
            self.resources.is_precision_chosen = true;
            self
        }

        /// The most threads to use; 0, the default, is one for each core. No result depends on it.
        pub fn threads(mut self, threads: usize) -> Self {
            self.resources.threads = threads;
            self
        }

        /// The most bytes to hold. To stay within them, intermediates are recomputed and plates are
        /// taken in pieces, which changes results by rounding only. Without a budget, the limit is
        /// the machine's free memory.
        pub fn memory_budget(mut self, bytes: usize) -> Self {
            self.resources.budget = Some(bytes);
            self
        }
    };
}
pub(crate) use resource_settings;
