//! Reads the Itanium names that clang gives OpenCL's built-in functions.

/// What a name says of a parameter, or of what it points to, beyond its LLVM type.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Parameter {
    pub is_signed: bool,
    pub bytes: u32,
}

/// The function's name in the source, and its parameters.
pub fn demangle(symbol: &str) -> Option<(&str, Vec<Parameter>)> {
    let mut reader =
        Reader { rest: symbol.strip_prefix("_Z").filter(|it| it.len() < 256)?, seen: Vec::new() };
    let (name, mut parameters) = (reader.name()?, Vec::new());
    while !matches!(reader.rest, "" | "v") {
        parameters.push(reader.parameter()?);
    }
    Some((name, parameters))
}

struct Reader<'a> {
    rest: &'a str,
    /// The types that `S_`, `S0_` and so on repeat.
    seen: Vec<Parameter>,
}

impl<'a> Reader<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Option<u16> {
        let (digits, rest) =
            self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        self.rest = rest;
        digits.parse().ok()
    }

    fn name(&mut self) -> Option<&'a str> {
        let length = self.number()?;
        let (name, rest) = self.rest.split_at_checked(length.into())?;
        self.rest = rest;
        Some(name)
    }

    fn parameter(&mut self) -> Option<Parameter> {
        const SCALARS: [(&str, u32); 14] = [
            ("c", 1),
            ("a", 1),
            ("s", 2),
            ("i", 4),
            ("l", 8),
            ("h", 1),
            ("t", 2),
            ("j", 4),
            ("m", 8),
            ("Dh", 2),
            ("f", 4),
            ("d", 8),
            ("b", 1),
            ("v", 0),
        ];
        if let Some(index) = SCALARS.iter().position(|(code, _)| self.eat(code)) {
            return Some(Parameter { is_signed: index < 5, bytes: SCALARS[index].1 });
        }
        let parameter = if self.eat("S") {
            let index = self.number().map_or(0, |number| usize::from(number) + 1);
            return self.eat("_").then(|| self.seen.get(index).copied())?;
        } else if self.eat("Dv") {
            let lanes = u32::from(self.number()?).next_power_of_two();
            let element = self.eat("_").then(|| self.parameter())??;
            Parameter { bytes: element.bytes.checked_mul(lanes)?, ..element }
        } else if self.eat("P") {
            self.parameter()?
        } else if self.rest.starts_with(['U', 'r', 'V', 'K']) {
            while self.eat("U") {
                self.name()?;
            }
            self.rest = self.rest.trim_start_matches(['r', 'V', 'K']);
            self.parameter()?
        } else {
            self.name().map(|_| Parameter::default())?
        };
        self.seen.push(parameter);
        Some(parameter)
    }
}

#[test]
fn qualifiers_and_substitutions_keep_sign_and_size() {
    let read = |symbol| {
        let (name, parameters) = demangle(symbol)?;
        Some((name, parameters.iter().map(|it| (it.is_signed, it.bytes)).collect::<Vec<_>>()))
    };
    assert_eq!(read("_Z12get_work_dimv"), Some(("get_work_dim", vec![])));
    assert_eq!(read("_Z10atomic_minPU3AS1Vii"), Some(("atomic_min", vec![(true, 4); 2])));
    let copy = vec![(true, 8), (true, 8), (false, 8), (false, 0)];
    assert_eq!(read("_Z4copyPU3AS3Dv3_sPU3AS1KS_m9ocl_event"), Some(("copy", copy)));
    assert_eq!(read("_Z3minS0_"), None);
}
