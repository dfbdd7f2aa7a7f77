//! OpenCL's `printf`, as the hostcall sequence that clang writes for HIP's.

use crate::body::{Body, Operation};
use crate::command_line::FastMath;
use crate::error::{Result, unsupported};
use crate::value::{Element, FLAT, Type, Value};

/// `__ockl_printf_append_args` always takes this many values, after the number that count.
const ARGUMENT_SLOTS: usize = 7;

impl<'a> Body<'a, '_> {
    pub(super) fn printf(&mut self, operation: Operation<'a>) -> Result<Value<'a>> {
        let format = self.constant_string(operation.word(0)?)?;
        let is_string = std::iter::once(true).chain(string_arguments(&format)).chain(std::iter::repeat(false));
        let none = FastMath::default();
        let mut message = self.library("__ockl_printf_begin", none, Type::I64, &[Value::int(Type::I64, 0)]);
        for (index, (&id, is_string)) in operation.operands.iter().zip(is_string).enumerate() {
            let (value, is_last) = (self.value(id)?, Value::index((index + 1 == operation.operands.len()).into()));
            message = if is_string {
                let length = Value::int(Type::I64, self.constant_string(id)?.len() as i128 + 1);
                let text = self.coerce(value, Type::pointer(FLAT))?;
                self.library("__ockl_printf_append_string_n", none, Type::I64, &[message, text, length, is_last])
            } else {
                let mut arguments = vec![message, Value::index(1), self.printf_word(value)?];
                arguments.extend([Value::int(Type::I64, 0); ARGUMENT_SLOTS - 1]);
                arguments.push(is_last);
                self.library("__ockl_printf_append_args", none, Type::I64, &arguments)
            };
        }
        Ok(self.resize(message, operation.ty.bits(), false))
    }

    /// OpenCL takes only literals, as the format and for `%s`.
    fn constant_string(&self, id: u32) -> Result<Vec<u8>> {
        let module = self.scope.module;
        let variable =
            module.variable_behind(id).ok_or_else(|| unsupported!("printf of a string that is not a literal"))?;
        let mut text = module.text_of(variable)?;
        self.scope.budget.spend(text.len())?;
        text.truncate(text.iter().position(|&byte| byte == 0).unwrap_or(text.len()));
        Ok(text)
    }

    fn printf_word(&mut self, value: Value<'a>) -> Result<Value<'a>> {
        match value.ty {
            ty if ty.lanes != 0 || !(1..=64).contains(&ty.bits()) => Err(unsupported!("printf of {ty}")),
            ty if ty.is_pointer() => Ok(self.cast("ptrtoint", value, Type::I64)),
            ty if ty.is_float() => {
                let double = self.convert_float(value, Element::Double, FastMath::default());
                Ok(self.cast("bitcast", double, Type::I64))
            }
            _ => Ok(self.resize(value, 64, false)),
        }
    }
}

/// For each argument that the format takes, whether it is a string.
fn string_arguments(format: &[u8]) -> impl Iterator<Item = bool> {
    let mut in_conversion = false;
    format.iter().filter_map(move |byte| match byte {
        b'%' => {
            in_conversion = !in_conversion;
            None
        }
        b'*' if in_conversion => Some(false),
        _ if in_conversion && b"diouxXfFeEgGaAcspn".contains(byte) => {
            in_conversion = false;
            Some(*byte == b's')
        }
        _ => None,
    })
}
