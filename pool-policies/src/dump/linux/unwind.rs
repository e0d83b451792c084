//! Walking a copied stack by the modules' `.eh_frame` tables. It stops where they give no answer,
//! since a guess makes believable false frames.

use std::cell::OnceCell;
use std::ops::{Range, RangeInclusive};

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection, X86_64,
};

use super::modules::{self, Module};
use super::prologue;
use super::sample::{Memory, Sample};

const MAX_FRAMES: usize = 256;
const MAX_PROLOGUE: u64 = 192;

/// Code addresses, innermost first. Each is just past the instruction that its frame is in.
pub(super) struct Trace {
    pub(super) addresses: Vec<u64>,
    pub(super) is_complete: bool,
}

pub(super) struct Unwinder<'a> {
    memory: &'a Memory,
    modules: Vec<(Module, OnceCell<Option<Tables>>)>,
    context: UnwindContext<usize>,
}

/// A copy of a module's unwind tables.
struct Tables {
    bases: BaseAddresses,
    index: Vec<u8>,
    entries: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Registers {
    pc: u64,
    sp: u64,
    /// Unknown until a frame is found to have saved it.
    bp: Option<u64>,
}

/// How to get from a frame to its caller's.
struct Rule {
    function: u64,
    frame: CfaRule<usize>,
    saved_bp: Option<RegisterRule<usize>>,
    /// Where the function made `rbp` its frame pointer.
    bp_set_at: Option<u64>,
}

enum Step {
    Caller(Registers),
    Root,
}

impl<'a> Unwinder<'a> {
    pub(super) fn new(memory: &'a Memory) -> Self {
        let modules = (modules::loaded().into_iter()).map(|module| (module, OnceCell::new()));
        Self {
            memory,
            modules: modules.collect(),
            context: UnwindContext::new(),
        }
    }

    pub(super) fn trace(&mut self, sample: &Sample) -> Trace {
        let (pc, sp): (u64, u64) = (sample.pc, sample.sp);
        let mut step: Option<Step> = Some(Step::Caller(Registers { pc, sp, bp: None }));
        let mut addresses: Vec<u64> = Vec::new();
        while let Some(Step::Caller(registers)) = step
            && addresses.len() < MAX_FRAMES
        {
            addresses.push(registers.pc);
            step = self.step(sample, registers);
        }
        Trace {
            addresses,
            is_complete: matches!(step, Some(Step::Root)),
        }
    }

    fn step(&mut self, sample: &Sample, now: Registers) -> Option<Step> {
        let rule: Rule = self.rule(now.pc.checked_sub(1)?)?;
        let CfaRule::RegisterAndOffset { register, offset } = rule.frame else {
            return None;
        };
        let base: u64 = match (register, now.bp) {
            (X86_64::RSP, _) => now.sp,
            (X86_64::RBP, Some(bp)) => bp,
            (X86_64::RBP, None) => self.recover_bp(sample, now.sp, &rule)?,
            _ => return None,
        };
        let sp: u64 = base.checked_add_signed(offset).filter(|&sp| sp > now.sp)?;
        if sp > sample.top {
            return (now.sp <= sample.top).then_some(Step::Root);
        }
        let bp: Option<u64> = match rule.saved_bp {
            Some(RegisterRule::Offset(at)) => sample.word(sp.checked_add_signed(at)?),
            None | Some(RegisterRule::SameValue) => now.bp,
            Some(_) => None,
        };
        let pc: u64 = sample.word(sp - 8)?;
        Some(Step::Caller(Registers { pc, sp, bp }))
    }

    fn recover_bp(&self, sample: &Sample, sp: u64, rule: &Rule) -> Option<u64> {
        let set_at: u64 = rule.bp_set_at?;
        let code: Vec<u8> = self.memory.read(set_at..set_at + MAX_PROLOGUE).ok()?;
        let sizes: RangeInclusive<u64> = prologue::frame_size(&code);
        if sp + sizes.start() + 16 > sample.top {
            // This is the last frame, whatever its exact size.
            return Some(sp + sizes.start());
        }
        // The prologue misleads if the function moved `rsp` again, so a return address must confirm.
        let confirm = |bp: u64| {
            let return_to: u64 = sample.word(bp + 8)?;
            let call: Vec<u8> = self
                .memory
                .read(return_to.checked_sub(7)?..return_to)
                .ok()?;
            prologue::ends_with_call(&call).then(|| (bp, prologue::call_target(&call, return_to)))
        };
        let sizes = sizes.step_by(8);
        let mut found: Vec<(u64, Option<u64>)> = sizes.filter_map(|it| confirm(sp + it)).collect();
        if found.len() > 1 {
            // An aligned frame's padding holds the return addresses of calls that are over.
            found.retain(|(_, target)| target.is_none_or(|it| it == rule.function));
        }
        match found[..] {
            [(bp, _)] => Some(bp),
            _ => None,
        }
    }

    fn rule(&mut self, address: u64) -> Option<Rule> {
        let (module, tables) = (self.modules.iter())
            .find(|(module, _)| module.segments.iter().any(|it| it.contains(&address)))?;
        let tables: &Tables = (tables.get_or_init(|| Tables::of(module, self.memory))).as_ref()?;
        let index = (EhFrameHdr::new(&tables.index, LittleEndian).parse(&tables.bases, 8)).ok()?;
        let entries = EhFrame::new(&tables.entries, LittleEndian);
        let function = (index.table()?)
            .fde_for_address(&entries, &tables.bases, address, EhFrame::cie_from_offset)
            .ok()?;
        let mut rows = (function.rows(&entries, &tables.bases, &mut self.context)).ok()?;
        let mut bp_set_at: Option<u64> = None;
        loop {
            let row = rows.next_row().ok()??;
            if let CfaRule::RegisterAndOffset { register, .. } = row.cfa()
                && *register == X86_64::RBP
            {
                bp_set_at.get_or_insert(row.start_address());
            }
            if row.contains(address) {
                return Some(Rule {
                    function: function.initial_address(),
                    frame: row.cfa().clone(),
                    saved_bp: row.register(X86_64::RBP),
                    bp_set_at,
                });
            }
        }
    }
}

impl Tables {
    fn of(module: &Module, memory: &Memory) -> Option<Self> {
        let at: Range<u64> = module.eh_frame_hdr.clone()?;
        let bases: BaseAddresses = BaseAddresses::default().set_eh_frame_hdr(at.start);
        let index: Vec<u8> = memory.read(at).ok()?;
        let parsed = (EhFrameHdr::new(&index, LittleEndian).parse(&bases, 8)).ok()?;
        let start: u64 = parsed.eh_frame_ptr().direct().ok()?;
        // Only the file records the section's length; its segment bounds it.
        let segment: &Range<u64> = module.segments.iter().find(|it| it.contains(&start))?;
        Some(Self {
            entries: memory.read(start..segment.end).ok()?,
            bases: bases.set_eh_frame(start),
            index,
        })
    }
}
