//! The instructions that generated code uses, in the program's precision, and the function around
//! them.

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register as Named};
use rustc_hash::FxHashMap;

/// The width of a vector register.
pub const VECTOR_BYTES: usize = 32;

/// The stack grows by at most this much at a time, so that it cannot step over its guard page.
const PAGE: usize = 4096;

/// The number of a vector register or of a general one.
pub type Register = u8;

/// `rax`, which holds nothing from one line to the next.
pub const TEMPORARY: Register = 0;
/// `rsp`, which points at the frame.
pub const FRAME: Register = 4;
/// `rbp`, which remembers where the stack was.
pub const SAVED_STACK: Register = 5;
/// `rdi`, in which the function's parameter arrives.
pub const PARAMETER: Register = 7;
/// `r15`, which points at the function's constants.
pub const CONSTANTS: Register = 15;

/// The bytes of a vector.
type Constant = [u8; VECTOR_BYTES];

/// `base + index + displacement`.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub base: Register,
    pub index: Option<Register>,
    pub displacement: i32,
}

/// The last operand of an instruction, which alone may be in memory.
#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Register(Register),
    Memory(Address),
}

/// An instruction on two vectors. Those named `Word` work on 32 bits, and the others on whole lanes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opcode {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    Less,
    LessOrEqual,
    Equal,
    And,
    /// The second, without the bits of the first.
    AndNot,
    Or,
    Xor,
    /// `out += first × second`.
    AddProduct,
    /// `out = out × first + second`.
    ScaleAndAdd,
    /// `out = out × second + first`.
    ScaleBySecondAndAdd,
    WordAdd,
    WordSub,
    WordMul,
    WordMin,
    WordMax,
    CellAdd,
    CellGreater,
    CellEqual,
}

/// An instruction on two general registers.
#[derive(Clone, Copy, Debug)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Min,
    Max,
    And,
}

impl Opcode {
    /// The instruction for f32 and the one for f64.
    fn codes(self) -> [Code; 2] {
        use Code::*;
        match self {
            Self::Add => [VEX_Vaddps_ymm_ymm_ymmm256, VEX_Vaddpd_ymm_ymm_ymmm256],
            Self::Sub => [VEX_Vsubps_ymm_ymm_ymmm256, VEX_Vsubpd_ymm_ymm_ymmm256],
            Self::Mul => [VEX_Vmulps_ymm_ymm_ymmm256, VEX_Vmulpd_ymm_ymm_ymmm256],
            Self::Div => [VEX_Vdivps_ymm_ymm_ymmm256, VEX_Vdivpd_ymm_ymm_ymmm256],
            Self::Min => [VEX_Vminps_ymm_ymm_ymmm256, VEX_Vminpd_ymm_ymm_ymmm256],
            Self::Max => [VEX_Vmaxps_ymm_ymm_ymmm256, VEX_Vmaxpd_ymm_ymm_ymmm256],
            Self::Less | Self::LessOrEqual | Self::Equal => {
                [VEX_Vcmpps_ymm_ymm_ymmm256_imm8, VEX_Vcmppd_ymm_ymm_ymmm256_imm8]
            }
            Self::And => [VEX_Vandps_ymm_ymm_ymmm256; 2],
            Self::AndNot => [VEX_Vandnps_ymm_ymm_ymmm256; 2],
            Self::Or => [VEX_Vorps_ymm_ymm_ymmm256; 2],
            Self::Xor => [VEX_Vxorps_ymm_ymm_ymmm256; 2],
            Self::AddProduct => [VEX_Vfmadd231ps_ymm_ymm_ymmm256, VEX_Vfmadd231pd_ymm_ymm_ymmm256],
            Self::ScaleAndAdd => [VEX_Vfmadd213ps_ymm_ymm_ymmm256, VEX_Vfmadd213pd_ymm_ymm_ymmm256],
            Self::ScaleBySecondAndAdd => {
                [VEX_Vfmadd132ps_ymm_ymm_ymmm256, VEX_Vfmadd132pd_ymm_ymm_ymmm256]
            }
            Self::WordAdd => [VEX_Vpaddd_ymm_ymm_ymmm256; 2],
            Self::WordSub => [VEX_Vpsubd_ymm_ymm_ymmm256; 2],
            Self::WordMul => [VEX_Vpmulld_ymm_ymm_ymmm256; 2],
            Self::WordMin => [VEX_Vpminud_ymm_ymm_ymmm256; 2],
            Self::WordMax => [VEX_Vpmaxud_ymm_ymm_ymmm256; 2],
            Self::CellAdd => [VEX_Vpaddd_ymm_ymm_ymmm256, VEX_Vpaddq_ymm_ymm_ymmm256],
            Self::CellGreater => [VEX_Vpcmpgtd_ymm_ymm_ymmm256, VEX_Vpcmpgtq_ymm_ymm_ymmm256],
            Self::CellEqual => [VEX_Vpcmpeqd_ymm_ymm_ymmm256, VEX_Vpcmpeqq_ymm_ymm_ymmm256],
        }
    }

    /// What tells a comparison's instruction how to compare.
    fn predicate(self) -> Option<u32> {
        let position =
            [Self::Equal, Self::Less, Self::LessOrEqual].iter().position(|&own| own == self);
        position.map(|position| position as u32)
    }
}

fn ymm(register: Register) -> Named {
    Named::YMM0 + u32::from(register)
}

fn xmm(register: Register) -> Named {
    Named::XMM0 + u32::from(register)
}

fn r64(register: Register) -> Named {
    Named::RAX + u32::from(register)
}

fn r32(register: Register) -> Named {
    Named::EAX + u32::from(register)
}

fn memory(Address { base, index, displacement }: Address) -> MemoryOperand {
    let index: Named = index.map_or(Named::None, r64);
    // A size of 1 asks for the shortest displacement that fits.
    let size: u32 = u32::from(displacement != 0);
    MemoryOperand::with_base_index_scale_displ_size(r64(base), index, 1, displacement.into(), size)
}

/// An instruction as it was made, which fails only if its operands do not suit it.
type Made = Result<Instruction, IcedError>;

/// Instructions as bytes.
struct Bytes {
    encoder: Encoder,
    len: usize,
}

impl Bytes {
    /// For instructions that start `len` bytes into their function.
    fn after(len: usize) -> Self {
        Self { encoder: Encoder::new(64), len }
    }

    fn push(&mut self, instruction: Made) {
        let encoded = instruction.and_then(|made| self.encoder.encode(&made, self.len as u64));
        self.len += encoded.expect("the operands suit the instruction");
    }

    fn finish(mut self) -> Vec<u8> {
        self.encoder.take_buffer()
    }
}

/// A place that jumps go to.
#[derive(Clone, Copy)]
pub struct Label(usize);

pub struct Assembler {
    body: Bytes,
    is_f64: bool,
    constants: Vec<Constant>,
    positions: FxHashMap<Constant, usize>,
    /// Where each label is in the body.
    labels: Vec<usize>,
    /// Where each jump is. They are encoded again once every label has its place.
    jumps: Vec<(usize, Code, Label)>,
}

impl Assembler {
    pub fn new(is_f64: bool) -> Self {
        Self {
            body: Bytes::after(0),
            is_f64,
            constants: Vec::new(),
            positions: FxHashMap::default(),
            labels: Vec::new(),
            jumps: Vec::new(),
        }
    }

    fn by_precision(&self, codes: [Code; 2]) -> Code {
        codes[usize::from(self.is_f64)]
    }

    /// Where the function will find a vector whose lanes have these bits.
    pub fn lanes(&mut self, bits_of_lane: impl Fn(usize) -> u64) -> Address {
        let width: usize = if self.is_f64 { size_of::<f64>() } else { size_of::<f32>() };
        let constant: Constant =
            std::array::from_fn(|at| bits_of_lane(at / width).to_le_bytes()[at % width]);
        let position: usize = *self.positions.entry(constant).or_insert_with(|| {
            self.constants.push(constant);
            self.constants.len() - 1
        });
        Address { base: CONSTANTS, index: None, displacement: (position * VECTOR_BYTES) as i32 }
    }

    pub fn constant_bytes(&self) -> usize {
        self.constants.len() * VECTOR_BYTES
    }

    /// The constants, and a function that runs the instructions with a frame of `frame_bytes`.
    pub fn finish(mut self, frame_bytes: usize) -> Vec<u8> {
        const SAVED: [Named; 6] =
            [Named::RBX, Named::R12, Named::R13, Named::R14, Named::R15, Named::RBP];
        let stack: Named = r64(FRAME);
        let mut prologue: Bytes = Bytes::after(self.constant_bytes());
        for register in SAVED {
            prologue.push(Instruction::with1(Code::Push_r64, register));
        }
        let first_byte: MemoryOperand = MemoryOperand::with_base_displ(Named::RIP, 0);
        prologue.push(Instruction::with2(Code::Lea_r64_m, r64(CONSTANTS), first_byte));
        prologue.push(Instruction::with2(Code::Mov_r64_rm64, r64(SAVED_STACK), stack));
        prologue.push(Instruction::with2(Code::And_rm64_imm8, stack, -(VECTOR_BYTES as i32)));
        for taken in (0..frame_bytes).step_by(PAGE) {
            let bytes: usize = PAGE.min(frame_bytes - taken);
            let top: MemoryOperand = MemoryOperand::with_base(stack);
            prologue.push(Instruction::with2(Code::Sub_rm64_imm32, stack, bytes as i32));
            prologue.push(Instruction::with2(Code::Mov_rm64_r64, top, r64(TEMPORARY)));
        }

        self.body.push(Ok(Instruction::with(Code::VEX_Vzeroupper)));
        self.body.push(Instruction::with2(Code::Mov_r64_rm64, stack, r64(SAVED_STACK)));
        for register in SAVED.into_iter().rev() {
            self.body.push(Instruction::with1(Code::Pop_r64, register));
        }
        self.body.push(Ok(Instruction::with(Code::Retnq)));
        let mut body: Vec<u8> = self.body.finish();
        for (at, code, label) in self.jumps {
            let mut jump: Bytes = Bytes::after(at);
            jump.push(Instruction::with_branch(code, self.labels[label.0] as u64));
            body[at..jump.len].copy_from_slice(&jump.encoder.take_buffer());
        }
        [self.constants.as_flattened(), &prologue.finish(), &body].concat()
    }

    pub fn binary(&mut self, opcode: Opcode, out: Register, first: Register, second: Operand) {
        let code: Code = self.by_precision(opcode.codes());
        let [out, first]: [Named; 2] = [out, first].map(ymm);
        self.body.push(match (second, opcode.predicate()) {
            (Operand::Register(own), None) => Instruction::with3(code, out, first, ymm(own)),
            (Operand::Memory(at), None) => Instruction::with3(code, out, first, memory(at)),
            (Operand::Register(own), Some(how)) => {
                Instruction::with4(code, out, first, ymm(own), how)
            }
            (Operand::Memory(at), Some(how)) => {
                Instruction::with4(code, out, first, memory(at), how)
            }
        });
    }

    pub fn copy(&mut self, out: Register, source: Operand) {
        let code: Code = Code::VEX_Vmovups_ymm_ymmm256;
        match source {
            Operand::Register(own) if own == out => {}
            Operand::Register(own) => self.body.push(Instruction::with2(code, ymm(out), ymm(own))),
            Operand::Memory(at) => self.body.push(Instruction::with2(code, ymm(out), memory(at))),
        }
    }

    /// Shifts each word, or else each whole lane.
    pub fn shift(&mut self, out: Register, x: Register, bits: u32, is_left: bool, is_word: bool) {
        let code: Code = match (is_left, self.is_f64 && !is_word) {
            (true, false) => Code::VEX_Vpslld_ymm_ymm_imm8,
            (false, false) => Code::VEX_Vpsrld_ymm_ymm_imm8,
            (true, true) => Code::VEX_Vpsllq_ymm_ymm_imm8,
            (false, true) => Code::VEX_Vpsrlq_ymm_ymm_imm8,
        };
        self.body.push(Instruction::with3(code, ymm(out), ymm(x), bits));
    }

    pub fn sqrt(&mut self, out: Register, x: Register) {
        let codes: [Code; 2] = [Code::VEX_Vsqrtps_ymm_ymmm256, Code::VEX_Vsqrtpd_ymm_ymmm256];
        self.body.push(Instruction::with2(self.by_precision(codes), ymm(out), ymm(x)));
    }

    pub fn floor(&mut self, out: Register, x: Register) {
        const DOWN: u32 = 0b1001;
        let codes: [Code; 2] =
            [Code::VEX_Vroundps_ymm_ymmm256_imm8, Code::VEX_Vroundpd_ymm_ymmm256_imm8];
        self.body.push(Instruction::with3(self.by_precision(codes), ymm(out), ymm(x), DOWN));
    }

    /// `yes` in the lanes of `mask`, and `no` in the others.
    pub fn select(&mut self, out: Register, mask: Register, yes: Operand, no: Register) {
        let code: Code = Code::VEX_Vblendvps_ymm_ymm_ymmm256_ymm;
        let [out, mask, no]: [Named; 3] = [out, mask, no].map(ymm);
        self.body.push(match yes {
            Operand::Register(own) => Instruction::with4(code, out, no, ymm(own), mask),
            Operand::Memory(at) => Instruction::with4(code, out, no, memory(at), mask),
        });
    }

    /// `others` with one lane of `chosen`.
    pub fn blend_lane(&mut self, out: Register, others: Register, chosen: Register, lane: u8) {
        let code: Code = Code::VEX_Vblendps_ymm_ymm_ymmm256_imm8;
        let words: u32 = if self.is_f64 { 0b11 << (2 * lane) } else { 1 << lane };
        self.body.push(Instruction::with4(code, ymm(out), ymm(others), ymm(chosen), words));
    }

    /// Each two bits of `order` choose one of the four words of each half.
    fn permute_words(&mut self, out: Register, x: Register, order: u32) {
        let code: Code = Code::VEX_Vpermilps_ymm_ymmm256_imm8;
        self.body.push(Instruction::with3(code, ymm(out), ymm(x), order));
    }

    /// Each four bits of `order` choose one of the two halves.
    fn permute_halves(&mut self, out: Register, x: Register, order: u32) {
        let code: Code = Code::VEX_Vperm2f128_ymm_ymm_ymmm256_imm8;
        self.body.push(Instruction::with4(code, ymm(out), ymm(x), ymm(x), order));
    }

    /// One lane of `x` in all lanes.
    pub fn spread_lane(&mut self, out: Register, x: Register, lane: u8) {
        let lane: u32 = lane.into();
        let order: u32 = match self.is_f64 {
            true => 0b01_00_01_00 + lane % 2 * 0b10_10_10_10,
            false => lane % 4 * 0b01_01_01_01,
        };
        self.permute_words(out, x, order);
        self.permute_halves(out, out, (lane << u32::from(self.is_f64)) / 4 * 0x11);
    }

    /// Exchanges the lanes that lie `distance` apart.
    pub fn swap_lanes(&mut self, out: Register, x: Register, distance: u8) {
        match distance << u8::from(self.is_f64) {
            1 => self.permute_words(out, x, 0b10_11_00_01),
            2 => self.permute_words(out, x, 0b01_00_11_10),
            _ => self.permute_halves(out, x, 0x01),
        }
    }

    /// Words below 2³¹ as floats.
    pub fn float_of_word(&mut self, out: Register, x: Register) {
        if !self.is_f64 {
            let code: Code = Code::VEX_Vcvtdq2ps_ymm_ymmm256;
            return self.body.push(Instruction::with2(code, ymm(out), ymm(x)));
        }
        // The mantissa of 2⁵² counts in ones.
        let large: Operand = Operand::Memory(self.lanes(|_| ((1u64 << 52) as f64).to_bits()));
        self.binary(Opcode::Or, out, x, large);
        self.binary(Opcode::Sub, out, out, large);
    }

    /// Floats from 0 on, rounded down, as words of at most 2³¹.
    pub fn word_of_float(&mut self, out: Register, x: Register) {
        if self.is_f64 {
            self.body.push(Instruction::with2(Code::VEX_Vcvttpd2dq_xmm_ymmm256, xmm(out), ymm(x)));
            self.body.push(Instruction::with2(Code::VEX_Vpmovzxdq_ymm_xmmm128, ymm(out), xmm(out)));
        } else {
            self.body.push(Instruction::with2(Code::VEX_Vcvttps2dq_ymm_ymmm256, ymm(out), ymm(x)));
        }
    }

    fn broadcast(&self) -> Code {
        self.by_precision([Code::VEX_Vbroadcastss_ymm_m32, Code::VEX_Vbroadcastsd_ymm_m64])
    }

    pub fn word_of_offset(&mut self, out: Register, offset: Register) {
        let codes: [Code; 2] =
            [Code::VEX_Vpbroadcastd_ymm_xmmm32, Code::VEX_Vpbroadcastq_ymm_xmmm64];
        self.body.push(Instruction::with2(Code::VEX_Vmovd_xmm_rm32, xmm(out), r32(offset)));
        self.body.push(Instruction::with2(self.by_precision(codes), ymm(out), xmm(out)));
    }

    pub fn offset_of_word(&mut self, out: Register, x: Register) {
        self.body.push(Instruction::with2(Code::VEX_Vmovd_rm32_xmm, r32(out), xmm(x)));
    }

    /// Loads one element into all lanes.
    pub fn load_element(&mut self, out: Register, address: Address) {
        self.body.push(Instruction::with2(self.broadcast(), ymm(out), memory(address)));
    }

    pub fn store_element(&mut self, address: Address, x: Register) {
        let code: Code = self.by_precision([Code::VEX_Vmovss_m32_xmm, Code::VEX_Vmovsd_m64_xmm]);
        self.body.push(Instruction::with2(code, memory(address), xmm(x)));
    }

    pub fn store_row(&mut self, address: Address, x: Register) {
        self.body.push(Instruction::with2(Code::VEX_Vmovups_ymmm256_ymm, memory(address), ymm(x)));
    }

    /// Adds the first lane of `x` to the f64 at `address`, and overwrites `spare`.
    pub fn add_to_total(&mut self, address: Address, x: Register, spare: Register) {
        let cell: MemoryOperand = memory(address);
        let sum: Named = xmm(spare);
        let mut term: Named = xmm(x);
        if !self.is_f64 {
            self.body.push(Instruction::with3(Code::VEX_Vcvtss2sd_xmm_xmm_xmmm32, sum, term, term));
            term = sum;
        }
        self.body.push(Instruction::with3(Code::VEX_Vaddsd_xmm_xmm_xmmm64, sum, term, cell));
        self.body.push(Instruction::with2(Code::VEX_Vmovsd_m64_xmm, cell, sum));
    }

    fn on_offsets(&mut self, code: Code, first: Register, second: Operand) {
        self.body.push(match second {
            Operand::Register(own) => Instruction::with2(code, r64(first), r64(own)),
            Operand::Memory(at) => Instruction::with2(code, r64(first), memory(at)),
        });
    }

    pub fn copy_offset(&mut self, out: Register, source: Operand) {
        if !matches!(source, Operand::Register(own) if own == out) {
            self.on_offsets(Code::Mov_r64_rm64, out, source);
        }
    }

    pub fn set_offset(&mut self, out: Register, number: usize) {
        self.body.push(match u32::try_from(number) {
            Ok(short) => Instruction::with2(Code::Mov_r32_imm32, r32(out), short),
            Err(_) => Instruction::with2(Code::Mov_r64_imm64, r64(out), number as u64),
        });
    }

    pub fn store_offset(&mut self, address: Address, x: Register) {
        self.body.push(Instruction::with2(Code::Mov_rm64_r64, memory(address), r64(x)));
    }

    /// `out = out ∘ x`, without signs.
    pub fn arithmetic(&mut self, op: Arithmetic, out: Register, x: Register) {
        let codes: &[Code] = match op {
            Arithmetic::Add => &[Code::Add_r64_rm64],
            Arithmetic::Sub => &[Code::Sub_r64_rm64],
            Arithmetic::Mul => &[Code::Imul_r64_rm64],
            Arithmetic::And => &[Code::And_r64_rm64],
            Arithmetic::Min => &[Code::Cmp_r64_rm64, Code::Cmova_r64_rm64],
            Arithmetic::Max => &[Code::Cmp_r64_rm64, Code::Cmovb_r64_rm64],
        };
        for &code in codes {
            self.on_offsets(code, out, Operand::Register(x));
        }
    }

    pub fn add_number(&mut self, out: Register, x: Register, displacement: i32) {
        let sum = Address { base: x, index: None, displacement };
        self.on_offsets(Code::Lea_r64_m, out, Operand::Memory(sum));
    }

    pub fn multiply_by_number(&mut self, out: Register, x: Register, number: i32) {
        self.body.push(Instruction::with3(Code::Imul_r64_rm64_imm32, r64(out), r64(x), number));
    }

    pub fn new_label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.labels[label.0] = self.body.len;
    }

    /// Jumps if whether `counter` is below `end` equals `is_below`.
    pub fn jump_if(&mut self, counter: Register, end: Operand, is_below: bool, to: Label) {
        let code: Code = if is_below { Code::Jb_rel32_64 } else { Code::Jae_rel32_64 };
        self.on_offsets(Code::Cmp_r64_rm64, counter, end);
        self.jumps.push((self.body.len, code, to));
        self.body.push(Instruction::with_branch(code, 0));
    }
}
