//! The protobuf codec, with buffers that fit CSI's messages.

use std::marker::PhantomData;

use prost::Message;
use tonic::codec::{BufferSettings, Codec};
use tonic_prost::{ProstDecoder, ProstEncoder};

/// The size at which a message's buffer starts. It grows as needed. With tonic's 8 KiB, twice for
/// each call, the allocator takes much of a burst's CPU time.
const BUFFER_BYTES: usize = 512;
/// How much of a stream tonic encodes before it sends. `BufferSettings` requires a value, so this
/// is tonic's default. It has no effect here, because every call has a single answer.
const YIELD_AFTER_BYTES: usize = 32 * 1024;

/// Encodes an `A` and decodes a `Q`. The generated server names this type.
#[derive(Default)]
pub(super) struct SmallCodec<A, Q>(PhantomData<(A, Q)>);

impl<A: Message + 'static, Q: Message + Default + 'static> Codec for SmallCodec<A, Q> {
    type Encode = A;
    type Decode = Q;
    type Encoder = ProstEncoder<A>;
    type Decoder = ProstDecoder<Q>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::new(BUFFER_BYTES, YIELD_AFTER_BYTES))
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(BufferSettings::new(BUFFER_BYTES, YIELD_AFTER_BYTES))
    }
}
