//! Tells the wave size of a function from its code: an object records that only for its kernels.
//!
//! A mask of lanes is one scalar register in a wave of 32, and a pair in a wave of 64. Vector instructions are encoded
//! alike for both, but the scalar ones that work on masks show which it is.

/// The scalar operations that masks are combined with, less their width.
const MASK_OPERATIONS: [&str; 9] =
    ["s_and", "s_or", "s_xor", "s_xnor", "s_andn2", "s_orn2", "s_and_not1", "s_or_not1", "s_cselect"];

/// What the instructions of one function have shown.
#[derive(Default)]
pub struct Evidence {
    narrow: bool,
    wide: bool,
}

impl Evidence {
    pub fn add(&mut self, name: &str, operands: &str) {
        let operands: Vec<_> = operands.split(',').map(str::trim).collect();
        let has = |register| operands.contains(&register);
        let is_mask_operation = name.rsplit_once('_').is_some_and(|(start, _)| MASK_OPERATIONS.contains(&start));
        if name.starts_with("s_") {
            let writes_exec = name.ends_with("exec_b32") || operands[0] == "exec_lo";
            self.narrow |= writes_exec || is_mask_operation && (has("exec_lo") || operands[0] == "vcc_lo");
            self.wide |= name.ends_with("exec_b64") || has("exec") || has("exec_hi") || is_mask_operation && has("vcc");
            // Short of registers, wide code may keep two plain numbers in the halves of `vcc`.
            self.wide |= name.ends_with("_b64") && operands[0] == "vcc";
        } else if name.starts_with("v_cmp_") {
            // A pair of registers starts at an even number.
            let number = operands[0].strip_prefix('s').and_then(|number| number.parse::<u32>().ok());
            self.narrow |= number.is_some_and(|number| number % 2 == 1);
        }
    }

    /// 32 or 64, or 0 if the code does not show it. Wide code may handle the halves of a mask one by one.
    pub fn wave_size(&self) -> u32 {
        match (self.wide, self.narrow) {
            (true, _) => 64,
            (false, true) => 32,
            (false, false) => 0,
        }
    }
}
