//! Tells what kind of file a path names or holds.

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub const ARTEFACT_MAGIC: [u8; 8] = *b"\x89irc\r\n\x1a\n";

/// A format that the ending of a file's name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Text,
    Artefact,
    Weights,
    Onnx,
    Json,
    Toml,
    Mlir,
    Llvm,
    Ptx,
    Dot,
    Html,
    Npz,
    Npy,
    Safetensors,
    OldPaddle,
    PaddleWeights,
    PyTorch,
    Pickle,
    TensorFlow,
    Gguf,
}

impl FileKind {
    pub fn named_by(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_ascii_lowercase().to_str()? {
            "ir" => Self::Text,
            "irc" => Self::Artefact,
            "weights" | "onnx_data" => Self::Weights,
            "onnx" => Self::Onnx,
            "json" => Self::Json,
            "toml" => Self::Toml,
            "mlir" => Self::Mlir,
            "ll" => Self::Llvm,
            "ptx" => Self::Ptx,
            "dot" | "gv" => Self::Dot,
            "html" | "htm" => Self::Html,
            "npz" => Self::Npz,
            "npy" => Self::Npy,
            "safetensors" => Self::Safetensors,
            "pdmodel" => Self::OldPaddle,
            "pdiparams" | "pdparams" => Self::PaddleWeights,
            "pt" | "pth" | "pt2" | "ckpt" => Self::PyTorch,
            "pkl" | "pickle" => Self::Pickle,
            "h5" | "keras" | "tflite" => Self::TensorFlow,
            "gguf" => Self::Gguf,
            _ => return None,
        })
    }

    /// The kind of a file that exists: by its first bytes if those are PyTorch's or a pickle's, or else by its name.
    pub fn of_file(path: &Path) -> Option<Self> {
        let start = first_bytes(path)?;
        match (Self::named_by(path), &start[..]) {
            (named @ Some(Self::PyTorch | Self::PaddleWeights | Self::Safetensors), _) => named,
            (_, [b'P', b'K', ..]) if start.windows(9).any(|name| name == b"/data.pkl") => Some(Self::PyTorch),
            (_, [0x80, 2..=5, ..]) => Some(Self::Pickle),
            (named, _) => named,
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Text => "a program in irc's text",
            Self::Artefact => "a compiled artefact",
            Self::Weights => "a model's weights",
            Self::Onnx => "an ONNX model",
            Self::Json => "JSON",
            Self::Toml => "a plan",
            Self::Mlir => "MLIR",
            Self::Llvm => "LLVM IR",
            Self::Ptx => "PTX",
            Self::Dot => "a Graphviz graph",
            Self::Html => "an HTML page",
            Self::Npz => "NumPy's arrays",
            Self::Npy => "one NumPy array",
            Self::Safetensors => "arrays as safetensors",
            Self::OldPaddle => "a model in the format of Paddle 2",
            Self::PaddleWeights => "a Paddle model's weights",
            Self::PyTorch => "a file saved by PyTorch",
            Self::Pickle => "a Python pickle",
            Self::TensorFlow => "a TensorFlow or Keras model",
            Self::Gguf => "a GGUF model",
        }
    }

    /// How to get a program that irc reads, for a kind that is none.
    pub fn way_to_a_program(self) -> Option<&'static str> {
        Some(match self {
            Self::OldPaddle => {
                "load it in Paddle 3 and save it again with paddle.jit.save, which writes a .json, or convert it to \
                 ONNX with paddle2onnx"
            }
            Self::PaddleWeights => "give the .json program that paddle.jit.save writes",
            Self::PyTorch | Self::Pickle => "load the model in Python and export it to ONNX, as with torch.onnx.export",
            Self::TensorFlow => "convert it to ONNX, as with tf2onnx",
            Self::Gguf => "export the model that it was made from to ONNX",
            Self::Npz | Self::Npy | Self::Safetensors => "give a model, and this file as its --inputs",
            Self::Weights => "give the model beside it",
            _ => return None,
        })
    }

    /// How to get arrays that irc reads, for a kind that may hold some.
    pub fn way_to_arrays(self) -> Option<&'static str> {
        matches!(self, Self::PyTorch | Self::Pickle | Self::PaddleWeights)
            .then_some("load it in Python and save its arrays with numpy.savez or safetensors")
    }
}

/// A pipe is left unread.
fn first_bytes(path: &Path) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    path.is_file().then(|| File::open(path)?.take(256).read_to_end(&mut start))?.ok()?;
    Some(start)
}

/// Whether the file starts as those of `irc build` do.
pub fn is_artefact(path: &Path) -> bool {
    first_bytes(path).is_some_and(|start| start.starts_with(&ARTEFACT_MAGIC))
}
