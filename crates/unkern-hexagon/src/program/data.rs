//! Cuts a file's data into variables.
//!
//! Code may reach a variable by an address that lies in its neighbour, as for `table[i - 1]`. Where
//! that cannot be ruled out, the variables of a section are members of one struct, and keep their places.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_container::SymbolKind;
use unkern_container::hexagon::{Kind, Region, Symbol};
use unkern_ir::{Build, Global, Link, Linkage, Op, Space, Type, Value, Variable};

use super::Names;
use super::find::Found;
use super::mention::Mention;
use crate::Image;
use crate::image::Reference;
use crate::semantics::code::POINTER;

/// What an address belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Target {
    /// The piece with this index.
    Piece(usize),
    /// The function or the import at this address.
    Symbol(u32),
    OffsetTable,
    /// A place inside a function.
    Label,
    Nothing,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Named {
        is_exported: bool,
    },
    /// A string that nothing but its own address leads to.
    Literal,
    Unnamed,
    JumpTable,
}

struct Piece {
    bytes: Range<u32>,
    name: String,
    role: Role,
    /// The index of its area.
    area: usize,
}

pub(super) struct Data<'a> {
    image: &'a Image<'a>,
    /// In order of address.
    pieces: Vec<Piece>,
    /// The pieces of each section, or of each run of data between functions.
    areas: Vec<Range<usize>>,
    /// The addresses of the symbols that relocations name. Code reaches those in no other way.
    bound: FxHashSet<u32>,
    /// The addresses that code and data mention more than once, in order.
    repeated: Vec<u32>,
    /// The name of each function and import, and whether it is a function.
    pub symbols: FxHashMap<u32, (String, bool)>,
}

fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|it| matches!(it, b' '..=b'~' | b'\n' | b'\t' | b'\r' | 0x1b))
}

fn is_string(bytes: &[u8]) -> bool {
    matches!(bytes, [text @ .., 0] if is_text(text))
}

fn guess_gap(count: usize) -> Option<String> {
    (count > 0).then(|| {
        format!("the file has no relocations, so {count} numbers that lie within it are taken for addresses")
    })
}

/// The parts of a region that no function covers.
fn areas(region: &Region, found: &Found) -> Vec<Range<u32>> {
    let (mut areas, mut start) = (Vec::new(), region.address);
    let later = &found.routines[found.routines.partition_point(|it| it.address < start)..];
    for routine in later.iter().take_while(|it| it.address < region.end()) {
        areas.push(start..routine.address);
        start = start.max(routine.body.end);
    }
    areas.push(start..region.end());
    areas.retain(|it| !it.is_empty());
    areas
}

impl<'a> Data<'a> {
    pub fn new(
        image: &'a Image<'a>,
        found: &Found,
        symbols: FxHashMap<u32, (String, bool)>,
        names: &mut Names,
    ) -> Self {
        let bound = image.references.values().filter_map(|it| match *it {
            Reference::Address(symbol) if image.binary.kind == Kind::Shared => {
                Some(&image.binary.symbols[symbol?]).filter(|it| !it.name.is_empty())?.address
            }
            _ => None,
        });
        let bound = bound.collect();
        let (pieces, areas_so_far, repeated) = Default::default();
        let mut data = Self { image, pieces, areas: areas_so_far, bound, repeated, symbols };
        let mut named = BTreeMap::<u32, &Symbol>::new();
        let rank = |it: &Symbol| (it.size, it.is_global);
        for symbol in image.binary.symbols.iter().filter(|it| it.kind != SymbolKind::Function) {
            let is_own =
                symbol.size > 0 && !symbol.name.is_empty() && !symbol.name.starts_with(".L");
            if let Some(address) = symbol.address.filter(|_| is_own) {
                let best = named.entry(address).or_insert(symbol);
                *best = if rank(symbol) > rank(best) { symbol } else { best };
            }
        }
        let mut anchors = Vec::from_iter(found.mentions.iter().map(|&it| data.anchor(it)));
        anchors.sort_unstable();
        let runs = anchors.chunk_by(|a, b| a == b);
        data.repeated = runs.filter(|it| it.len() > 1).map(|it| it[0]).collect();
        let mut cuts = BTreeSet::from_iter(anchors);
        let switches = found.routines.iter().flat_map(|it| it.body.switches.values());
        let tables: BTreeMap<u32, u32> = switches
            .filter_map(|it| Some((it.table?, it.table? + 4 * it.targets.len() as u32)))
            .collect();
        cuts.extend(tables.iter().flat_map(|it| [*it.0, *it.1]));
        for region in image.binary.regions.iter().filter(|it| !image.is_in_offset_table(it.address))
        {
            for area in areas(region, found) {
                let first = data.pieces.len();
                data.cut(area, &named, &cuts, &tables, names);
                data.areas.push(first..data.pieces.len());
            }
        }
        data
    }

    fn cut(
        &mut self,
        area: Range<u32>,
        named: &BTreeMap<u32, &Symbol>,
        cuts: &BTreeSet<u32>,
        tables: &BTreeMap<u32, u32>,
        names: &mut Names,
    ) {
        let (image, mut start) = (self.image, area.start);
        let is_constant = image.region(start).is_some_and(|it| !it.is_writable);
        // An object has sections for its literals.
        let has_literals = image.binary.kind != Kind::Object
            || image.region(start).is_some_and(|it| it.is_strings);
        let mut continues_text = false;
        while start < area.end {
            let (end, role, name) = if let Some(symbol) = named.get(&start) {
                let end = start.saturating_add(symbol.size).min(area.end);
                (end, Role::Named { is_exported: symbol.is_global }, names.claim(&symbol.name))
            } else {
                let next = named
                    .range(start..)
                    .next()
                    .map(|it| *it.0)
                    .into_iter()
                    .chain(cuts.range(start + 1..).next().copied());
                let mut end = next.fold(area.end, u32::min);
                // Addresses are held in whole words, so those are cut from the bytes around them.
                let word = start.next_multiple_of(4);
                let is_text = is_constant && is_string(self.stored(start..end));
                if !is_text
                    && (start | end) % 4 != 0
                    && word < end
                    && self.links(word..end).next().is_some()
                {
                    end = if word > start { word } else { (end & !3).max(start + 4) };
                }
                let is_table = tables.range(..=start).next_back().is_some_and(|it| end <= *it.1);
                let (role, stem) = match () {
                    () if is_table => (Role::JumpTable, "cases"),
                    () if is_text && !continues_text && has_literals => (Role::Literal, ".str"),
                    () => (Role::Unnamed, if is_text { "text" } else { "data" }),
                };
                (end, role, names.claim(&image.binary.made_up_name(stem, start)))
            };
            continues_text = role == Role::Unnamed && is_text(self.stored(start..end));
            self.pieces.push(Piece { bytes: start..end, name, role, area: self.areas.len() });
            start = end;
        }
    }

    /// The bytes that the file has for a range. Zeros follow them.
    fn stored(&self, range: Range<u32>) -> &'a [u8] {
        let stored = self.image.stored(range.start);
        &stored[..stored.len().min(range.len())]
    }

    fn links(&self, range: Range<u32>) -> impl Iterator<Item = (u32, Mention)> {
        let end = range.start + self.stored(range.clone()).len() as u32;
        let places = range.start..end.saturating_sub(3);
        let (marked, all) =
            if self.image.is_relocatable() { (places, 0..0) } else { (0..0, places) };
        let places = self.image.marked_in(marked).chain(all);
        places.filter_map(|place| Some((place, self.image.mention_at(place)?)))
    }

    fn symbol(&self, mention: Mention) -> Option<&'a Symbol> {
        mention.symbol.map(|it| &self.image.binary.symbols[it])
    }

    /// An address in the thing that a mention belongs to.
    fn anchor(&self, mention: Mention) -> u32 {
        let image = self.image;
        match self.symbol(mention).and_then(|it| Some((it.address?, it.name.is_empty()))) {
            Some((address, false)) => address,
            Some((section, true)) if let Some(it) = image.region(section) => {
                mention.address.clamp(it.address, it.end() - 1)
            }
            _ if image.region(mention.address).is_none()
                && !self.symbols.contains_key(&mention.address) =>
            {
                mention.address.wrapping_sub(1)
            }
            _ => mention.address,
        }
    }

    fn piece_at(&self, address: u32) -> Option<usize> {
        let index = self.pieces.partition_point(|it| it.bytes.start <= address).checked_sub(1)?;
        self.pieces[index].bytes.contains(&address).then_some(index)
    }

    pub fn target(&self, mention: Mention) -> Target {
        let anchor = self.anchor(mention);
        match self.symbols.get(&anchor) {
            Some((_, is_function)) if !is_function || anchor == mention.address => {
                Target::Symbol(anchor)
            }
            _ if self.image.is_in_offset_table(anchor) => {
                let is_held = !mention.is_relative && mention.symbol.is_none() && !mention.is_guess;
                self.ended(mention).filter(|_| is_held).map_or(Target::OffsetTable, Target::Piece)
            }
            _ if let Some(piece) = self.piece_at(anchor).or(self
                .piece_at(anchor.wrapping_sub(1))
                .filter(|_| !self.image.is_code(anchor))) =>
            {
                Target::Piece(self.meant(mention, piece))
            }
            _ if self.image.is_code(mention.address) => Target::Label,
            _ => Target::Nothing,
        }
    }

    /// The piece that a mention counts from. One that lies in a jump table, or in an exported variable
    /// that its relocation does not name, has strayed there from a neighbour.
    fn meant(&self, mention: Mention, index: usize) -> usize {
        let has_strayed = match self.pieces[index].role {
            Role::JumpTable => true,
            Role::Named { is_exported: true } => {
                let is_bound = self.bound.contains(&self.pieces[index].bytes.start);
                self.symbol(mention).map_or(is_bound, |it| it.name.is_empty())
            }
            _ => false,
        };
        if !has_strayed {
            return index;
        }
        let area = &self.areas[self.pieces[index].area];
        let mut others = (index..area.end).chain((area.start..index).rev());
        self.ended(mention).or_else(|| others.find(|&it| self.is_member(it))).unwrap_or(index)
    }

    /// The member that ends where a mention points.
    fn ended(&self, mention: Mention) -> Option<usize> {
        let index = self.piece_at(mention.address.wrapping_sub(1))?;
        (self.pieces[index].bytes.end == mention.address && self.is_member(index)).then_some(index)
    }

    /// Whether an address in data may be the start of an exported variable, or the end of the one before it.
    fn is_ambiguous(&self, mention: Mention, target: Target) -> bool {
        let is_variable = |it: &Piece| it.role != Role::Unnamed || it.bytes.len() >= 8;
        matches!(target, Target::Piece(it) if self.pieces[it].role == Role::Named { is_exported: true })
            && mention.symbol.is_none()
            && !mention.is_guess
            && self.ended(mention).is_some_and(|it| is_variable(&self.pieces[it]))
    }

    /// Whether other files do not see a piece, and it may be reached from its neighbours.
    fn is_member(&self, index: usize) -> bool {
        match self.pieces[index].role {
            Role::Named { is_exported } => !is_exported,
            Role::Literal => !self.image.is_relocatable(),
            Role::Unnamed => true,
            Role::JumpTable => false,
        }
    }

    /// The name of a target, and its address.
    fn name(&self, target: Target) -> Option<(&str, u32)> {
        match target {
            Target::Piece(index) => {
                Some((&self.pieces[index].name, self.pieces[index].bytes.start))
            }
            Target::Symbol(address) => Some((&self.symbols[&address].0, address)),
            _ => None,
        }
    }

    /// The name of the function or the variable that starts at an address.
    pub fn name_at(&self, address: u32) -> Option<&str> {
        let piece = || {
            self.piece_at(address).map(|it| &self.pieces[it]).filter(|it| it.bytes.start == address)
        };
        self.symbols.get(&address).map(|it| &*it.0).or_else(|| Some(&*piece()?.name))
    }

    /// An address as a number.
    pub fn emit(&self, code: &mut impl Build, target: Target, address: u32) -> Value {
        let Some((name, start)) = self.name(target) else {
            let what = code.function().intern_symbol(&match target {
                Target::OffsetTable => "the address of the global offset table".to_owned(),
                _ => format!("the address {}", self.image.describe(address)),
            });
            return code.unknown(Type::I32, what);
        };
        let name = code.function().intern_symbol(name);
        if matches!(target, Target::Symbol(it) if self.symbols[&it].1) {
            let whole = code.function_address(name);
            return code.emit(Op::Trunc, &[whole], &[Type::I32])[0];
        }
        let (base, offset) =
            (code.global_address(POINTER, name), code.word(address.wrapping_sub(start)));
        let pointer = code.ptr_add(base, offset);
        code.ptr_to_int(pointer)
    }

    /// The number at an address in the compiler's own constants.
    pub fn constant(&self, address: u32, bytes: u32) -> Option<u128> {
        let piece = &self.pieces[self.piece_at(address)?];
        let range = address..address.checked_add(bytes)?;
        let is_fixed =
            self.image.region(address).is_some_and(|it| !it.is_writable && range.end <= it.end())
                && !matches!(piece.role, Role::Named { .. })
                && (address.saturating_sub(3)..range.end)
                    .all(|it| !self.image.references.contains_key(&it))
                && self.links(address & !3..range.end.saturating_add(3)).next().is_none();
        is_fixed.then(|| {
            self.stored(range).iter().rev().fold(0, |bits, &it| bits << 8 | u128::from(it))
        })
    }

    /// Whether a mention may serve to reach another piece than the one that it lies in.
    fn may_stray(&self, mention: Mention, index: usize) -> bool {
        let piece = &self.pieces[index];
        let is_at_start = mention.address == piece.bytes.start;
        let is_by_name = self.symbol(mention).is_some_and(|it| !it.name.is_empty());
        match piece.role {
            Role::Named { .. } => {
                !(is_by_name || mention.is_accessed || (mention.is_relative && is_at_start))
            }
            Role::Literal => !(is_by_name || is_at_start),
            Role::Unnamed | Role::JumpTable => !self.symbol(mention).is_some_and(|it| {
                is_by_name && it.size > 0 && it.size as usize <= piece.bytes.len()
            }),
        }
    }

    /// The globals that these mentions lead to, and those that other files can see. `gap` hears why
    /// they may differ from the file's.
    pub fn globals(
        &self,
        mut work: Vec<Mention>,
        mut gap: impl FnMut(String),
    ) -> (Vec<Global>, FxHashSet<u32>) {
        let image = self.image;
        let is_seen = |it: &Piece| it.role == Role::Named { is_exported: true };
        let mut pending: Vec<usize> =
            (0..self.pieces.len()).filter(|&it| is_seen(&self.pieces[it])).collect();
        let (mut used, mut symbols) = (BTreeSet::new(), FxHashSet::default());
        let mut groups: FxHashMap<usize, Range<usize>> = FxHashMap::default();
        let mut guesses = 0;
        while !work.is_empty() || !pending.is_empty() {
            for mention in std::mem::take(&mut work) {
                let target = self.target(mention);
                guesses += usize::from(mention.is_guess && self.name(target).is_some());
                match target {
                    Target::Symbol(address) => _ = symbols.insert(address),
                    Target::Piece(index) => {
                        pending.push(index);
                        let area = self.pieces[index].area;
                        if self.may_stray(mention, index) && !groups.contains_key(&area) {
                            groups.insert(area, self.group(area));
                            pending.extend(groups[&area].clone());
                        }
                    }
                    _ => {}
                }
            }
            for index in std::mem::take(&mut pending).into_iter().filter(|&it| used.insert(it)) {
                work.extend(self.links_of(&self.pieces[index]).map(|it| it.1));
            }
        }
        guess_gap(guesses).into_iter().for_each(&mut gap);
        let (mut globals, mut apart) = (Vec::<Global>::new(), Vec::new());
        for &index in &used {
            let piece = &self.pieces[index];
            let (mut global, start) = (self.global(piece, &mut gap), piece.bytes.start);
            let region = image.region(start).expect("a piece lies in one");
            if let Some(group) =
                groups.get(&piece.area).filter(|it| it.len() > 1 && it.contains(&index))
            {
                let name = self.group_name(region, group);
                let filler = |stem: &str, size: u32, align: u32| Global {
                    name: format!("{stem}.{start}"),
                    space: global.space,
                    align,
                    size: size.into(),
                    bytes: Vec::new(),
                    links: Vec::new(),
                    variable: Variable {
                        linkage: Linkage::Internal,
                        group: name.clone(),
                        ..Variable::default()
                    },
                };
                let lead = if index == group.start { start % region.align } else { 0 };
                globals.extend((lead > 0).then(|| filler("padding", lead, region.align)));
                if is_seen(piece) || matches!(piece.role, Role::Literal | Role::JumpTable) {
                    let mut copy = filler("unused", piece.bytes.len() as u32, 1);
                    if piece.role == Role::Literal && !image.is_relocatable() {
                        (copy.bytes, copy.variable.element) =
                            (global.bytes.clone(), global.variable.element);
                    }
                    match globals.last_mut().filter(|it| {
                        it.name.starts_with("unused.")
                            && it.variable.group == name
                            && copy.bytes.is_empty()
                    }) {
                        Some(last) => last.size += copy.size,
                        None => globals.push(copy),
                    }
                    apart.extend((piece.role != Role::JumpTable).then_some(global));
                    continue;
                }
                global.variable.group = name;
                global.align = region.align.min(1 << start.trailing_zeros().min(16));
                globals.push(global);
                continue;
            }
            apart.push(global);
        }
        globals.extend(apart);
        (globals, symbols)
    }

    /// Declarations of the variables that some code mentions, and copies of its literals. A literal that is
    /// mentioned more than once is only declared if it is among the `exposed`, whose addresses may be compared.
    pub fn references(
        &self,
        mentions: &[Mention],
        exposed: &BTreeSet<String>,
        mut gap: impl FnMut(String),
    ) -> Vec<Global> {
        // For each piece, whether it may be left for a neighbour.
        let (mut pieces, mut guesses) = (BTreeMap::new(), 0);
        for &mention in mentions {
            let target = self.target(mention);
            guesses += usize::from(mention.is_guess && self.name(target).is_some());
            if let Target::Piece(index) = target {
                *pieces.entry(index).or_default() |= self.may_stray(mention, index);
            }
        }
        guess_gap(guesses).into_iter().for_each(&mut gap);
        let is_unique = |it: &Piece| {
            exposed.contains(&it.name) && self.repeated.binary_search(&it.bytes.start).is_ok()
        };
        let reference = |(index, may_stray): (usize, bool)| match &self.pieces[index] {
            piece if piece.role == Role::Literal && !may_stray && !is_unique(piece) => {
                self.global(piece, &mut gap)
            }
            piece => super::module::variable(&piece.name, 0, 1, Linkage::Imported),
        };
        pieces.into_iter().map(reference).collect()
    }

    /// Such as `data`, for `.data`. What follows a dot only tells it from others.
    fn group_name(&self, region: &Region, group: &Range<usize>) -> String {
        let stem = region.name.strip_prefix('.').and_then(|it| it.split('.').next());
        let stem = stem.unwrap_or(if region.is_writable { "variables" } else { "constants" });
        format!("{stem}.{}", self.pieces[group.start].bytes.start)
    }

    /// The pieces of an area from the first to the last that must keep their distance.
    fn group(&self, area: usize) -> Range<usize> {
        let all = self.areas[area].clone();
        let is_member = |&it: &usize| self.is_member(it);
        let first = all.clone().find(is_member).unwrap_or(all.start);
        first..all.rev().find(is_member).map_or(first, |it| it + 1)
    }

    fn links_of(&self, piece: &Piece) -> impl Iterator<Item = (u32, Mention)> {
        let has_links = !matches!(piece.role, Role::Literal | Role::JumpTable);
        self.links(if has_links { piece.bytes.clone() } else { 0..0 })
    }

    fn global(&self, piece: &Piece, gap: &mut impl FnMut(String)) -> Global {
        let (image, start) = (self.image, piece.bytes.start);
        let region = image.region(start).expect("a piece lies in one");
        let mut bytes = self.stored(piece.bytes.clone()).to_vec();
        let mut links = Vec::new();
        for (place, mention) in self.links_of(piece) {
            let (offset, target) = (place - start, self.target(mention));
            if self.is_ambiguous(mention, target) {
                gap(format!(
                    "{} holds an address that may be a variable's start or another's end",
                    piece.name
                ));
            }
            if let Some((name, base)) = self.name(target) {
                bytes[offset as usize..][..4].fill(0);
                let addend = i64::from(mention.address.wrapping_sub(base) as i32);
                links.push(Link { offset: offset.into(), target: name.to_owned(), addend });
            } else if target != Target::Label && !mention.is_guess {
                gap(format!("{} holds an address that leads to nothing", piece.name));
            }
        }
        let is_odd = |it: u32| {
            matches!(
                image.references.get(&it),
                Some(Reference::Distance(_) | Reference::Unsupported(_))
            )
        };
        if piece.role != Role::JumpTable
            && image.marked_in(start..start + bytes.len() as u32).any(is_odd)
        {
            gap(format!("{} holds a relocation that C cannot say", piece.name));
        }
        let text = bytes.split(|&it| it == 0).next().unwrap_or_default();
        let is_text = piece.role == Role::Literal
            || (links.is_empty()
                && text.len() > 3
                && is_text(text)
                && bytes[text.len()..].iter().all(|&it| it == 0));
        let is_exported = piece.role == Role::Named { is_exported: true };
        let size = piece.bytes.len() as u32;
        // No variable is aligned to more than its size, unless it was asked for.
        let natural = if region.align > 8 { region.align } else { size.next_power_of_two() };
        Global {
            name: piece.name.clone(),
            space: if region.is_writable { Space::Generic } else { Space::Constant },
            align: region.align.min(1 << start.trailing_zeros().min(16)).min(natural),
            size: size.into(),
            bytes,
            links,
            variable: Variable {
                linkage: if is_exported { Linkage::Exported } else { Linkage::Internal },
                element: is_text.then_some(Type::I8),
                ..Variable::default()
            },
        }
    }
}
