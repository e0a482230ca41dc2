//! Writes ONNX files from a short text, with one statement for each line or `;`:
//!
//! ```text
//! opset 13                            18 unless given
//! input x f32[B,3]                    a subgraph's inputs need no type
//! const k i64[2] 0 -1                 or: external w f32[2] PATH OFFSET
//! sparse w f32[2,2] i64[1] 3 = 0.5    indices and values
//! y,z = Op(x,,k) axis=1 pads=[1,1] alpha=0.5 mode="edge" body=@graph p=$reference #node_name
//! folded val_1 ['fc.weight']          the exporter's note of where an initializer comes from
//! output y z
//! graph NAME                          all up to the next `graph` or `function` is a subgraph...
//! function NAME                       ...or a function of the domain `local`, called as `local.NAME`
//! ```

use prost::encoding::encode_varint;

fn int(tag: u64, value: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(tag << 3, &mut bytes);
    encode_varint(value as u64, &mut bytes);
    bytes
}

fn field(tag: u64, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(tag << 3 | 2, &mut bytes);
    encode_varint(contents.as_ref().len() as u64, &mut bytes);
    [&bytes, contents.as_ref()].concat()
}

fn entry(tag: u64, key: &str, value: &str) -> Vec<u8> {
    field(tag, [field(1, key), field(2, value)].concat())
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').filter(move |_| !list.is_empty())
}

/// The number of the element type, and the dims.
fn parse_type(ty: &str) -> (i64, impl Iterator<Item = &str>) {
    let (element, dims) = ty.trim_end_matches(']').split_once('[').unwrap();
    let codes = [("f32", 1), ("u8", 2), ("i64", 7), ("bool", 9), ("u16", 4), ("string", 8)];
    (codes.iter().find(|code| code.0 == element).unwrap().1, items(dims))
}

fn value_info(name: &str, ty: Option<&&str>) -> Vec<u8> {
    let Some((element, dims)) = ty.map(|ty| parse_type(ty)) else { return field(1, name) };
    let dims: Vec<u8> =
        dims.flat_map(|dim| field(1, dim.parse().map_or_else(|_| field(2, dim), |size| int(1, size)))).collect();
    [field(1, name), field(2, field(1, [int(1, element), field(2, dims)].concat()))].concat()
}

fn tensor(name: &str, ty: &str, data: Vec<u8>) -> Vec<u8> {
    let (element, dims) = parse_type(ty);
    [dims.flat_map(|dim| int(1, dim.parse().unwrap())).collect(), int(2, element), field(8, name), data].concat()
}

fn raw(ty: &str, values: &[&str]) -> Vec<u8> {
    let encode = |value: &&str| match parse_type(ty).0 {
        1 => value.parse::<f32>().unwrap().to_le_bytes().to_vec(),
        7 => value.parse::<i64>().unwrap().to_le_bytes().to_vec(),
        _ => vec![value.parse().unwrap()],
    };
    field(9, values.iter().flat_map(encode).collect::<Vec<u8>>())
}

/// The statements of the main graph, and of each subgraph and function after its heading.
struct Sections<'a>(Vec<Vec<Vec<&'a str>>>);

impl Sections<'_> {
    fn attribute(&self, word: &str) -> Vec<u8> {
        let (name, value) = word.split_once('=').unwrap();
        let (kind, value) = match value.split_at(1) {
            ("@", name) => (5, field(6, self.graph(self.0.iter().find(|lines| lines[0] == ["graph", name]).unwrap()))),
            ("$", name) => (0, field(21, name)),
            ("\"", text) => (3, field(4, text.trim_end_matches('"'))),
            ("[", list) => {
                (7, items(list.trim_end_matches(']')).flat_map(|item| int(8, item.parse().unwrap())).collect())
            }
            _ if value.contains('.') => (1, [&[2 << 3 | 5], &value.parse::<f32>().unwrap().to_le_bytes()[..]].concat()),
            _ => (2, int(3, value.parse().unwrap())),
        };
        field(5, [field(1, name), int(20, kind), value].concat())
    }

    fn node(&self, outputs: &str, call: &str, rest: &[&str]) -> Vec<u8> {
        let (operator, inputs) = call.trim_end_matches(')').split_once('(').unwrap();
        let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", operator));
        let names = items(inputs).map(|name| field(1, name)).chain(items(outputs).map(|name| field(2, name)));
        let rest =
            rest.iter().map(|word| word.strip_prefix('#').map_or_else(|| self.attribute(word), |name| field(3, name)));
        names.chain([field(4, operator), field(7, domain)]).chain(rest).flatten().collect()
    }

    fn graph(&self, lines: &[Vec<&str>]) -> Vec<u8> {
        let statement = |words: &Vec<&str>| match &words[..] {
            [outputs, "=", call, rest @ ..] => field(1, self.node(outputs, call, rest)),
            ["input", name, ty @ ..] => field(11, value_info(name, ty.first())),
            ["output", names @ ..] => names.iter().flat_map(|name| field(12, value_info(name, None))).collect(),
            ["const", name, ty, values @ ..] => field(5, tensor(name, ty, raw(ty, values))),
            ["external", name, ty, path, offset] => field(
                5,
                tensor(name, ty, [entry(13, "location", path), entry(13, "offset", offset), int(14, 1)].concat()),
            ),
            ["sparse", name, ty, index_type, numbers @ ..] => {
                let (indices, values) = numbers.split_at(numbers.iter().position(|word| *word == "=").unwrap());
                let value_type = format!("f32[{}]", values.len() - 1);
                let values = field(1, tensor(name, &value_type, raw(&value_type, &values[1..])));
                let indices = field(2, tensor("", index_type, raw(index_type, indices)));
                let dims = parse_type(ty).1.flat_map(|dim| int(3, dim.parse().unwrap())).collect();
                field(15, [values, indices, dims].concat())
            }
            ["folded", name, from] => {
                field(13, [field(1, name), entry(4, "pkg.onnxscript.optimizer.folded_from", from)].concat())
            }
            ["opset" | "graph", _] => Vec::new(),
            _ => panic!("cannot read {words:?}"),
        };
        lines.iter().flat_map(statement).collect()
    }

    fn function(&self, lines: &[Vec<&str>]) -> Vec<u8> {
        let statement = |words: &Vec<&str>| match &words[..] {
            ["function", name] => [field(1, name), field(10, "local")].concat(),
            [outputs, "=", call, rest @ ..] => field(7, self.node(outputs, call, rest)),
            ["input", name] => field(4, name),
            ["output", name] => field(5, name),
            _ => panic!("cannot read {words:?}"),
        };
        lines.iter().flat_map(statement).collect()
    }
}

pub fn model(text: &str) -> Vec<u8> {
    let lines = text.split(['\n', ';']).map(|line| line.split_whitespace().collect::<Vec<_>>());
    let lines: Vec<_> = lines.filter(|words| !words.is_empty()).collect();
    let opset = lines.iter().find(|words| words[0] == "opset").map_or(18, |words| words[1].parse().unwrap());
    let sections =
        Sections(lines.chunk_by(|_, next| !matches!(next[0], "graph" | "function")).map(<[_]>::to_vec).collect());
    let functions = sections.0.iter().filter(|lines| lines[0][0] == "function");
    let functions = functions.flat_map(|lines| field(25, sections.function(lines))).collect();
    [field(7, sections.graph(&sections.0[0])), field(8, int(2, opset)), functions].concat()
}
