//! Finds NaN and infinity, which serde_json would silently write as `null`.

use serde::{
    Serialize, Serializer,
    ser::{self, Error as _},
};
use serde_json::{Error, Result};

/// Fails if `value` holds a float that JSON cannot.
pub(super) fn check(value: &impl Serialize) -> Result<()> {
    value.serialize(Search)
}

#[derive(Clone, Copy)]
struct Search;

/// Methods whose arguments hold no float, and what each returns.
macro_rules! pass {
    ($value:expr => $returns:ty: $($method:ident($($argument:ty),*))*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<$returns> {
            Ok($value)
        }
    )*};
}

/// Methods whose last argument is searched.
macro_rules! descend {
    ($($method:ident($receiver:ty $(, $argument:ty)*))*) => {$(
        fn $method<T: Serialize + ?Sized>(self: $receiver, $(_: $argument,)* value: &T) -> Result<()> {
            value.serialize(Search)
        }
    )*};
}

macro_rules! compound {
    ($($kind:ident { $($methods:tt)* })*) => {$(
        impl ser::$kind for Search {
            type Ok = ();
            type Error = Error;
            descend!($($methods)*);
            pass!(() => (): end());
        }
    )*};
}

type Name = &'static str;

impl Serializer for Search {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f32(self, float: f32) -> Result<()> {
        self.serialize_f64(float.into())
    }

    fn serialize_f64(self, float: f64) -> Result<()> {
        match float.is_finite() {
            true => Ok(()),
            false => Err(Error::custom(format_args!("JSON has no {float}"))),
        }
    }

    pass! { () => ():
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_none() serialize_unit() serialize_unit_struct(Name)
        serialize_unit_variant(Name, u32, Name)
    }
    pass! { Search => Self:
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_tuple_struct(Name, usize) serialize_tuple_variant(Name, u32, Name, usize)
        serialize_struct(Name, usize) serialize_struct_variant(Name, u32, Name, usize)
    }
    descend! {
        serialize_some(Self)
        serialize_newtype_struct(Self, Name)
        serialize_newtype_variant(Self, Name, u32, Name)
    }
}

compound! {
    SerializeSeq { serialize_element(&mut Self) }
    SerializeTuple { serialize_element(&mut Self) }
    SerializeTupleStruct { serialize_field(&mut Self) }
    SerializeTupleVariant { serialize_field(&mut Self) }
    SerializeMap { serialize_key(&mut Self) serialize_value(&mut Self) }
    SerializeStruct { serialize_field(&mut Self, Name) }
    SerializeStructVariant { serialize_field(&mut Self, Name) }
}
