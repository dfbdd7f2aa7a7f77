//! OpenCL's common and geometric functions.

use std::f64::consts::PI;

use spirv::OpenclStd100Op as Std;

use crate::body::{Body, Operation};
use crate::command_line::FastMath;
use crate::error::Result;
use crate::value::Value;

impl<'a> Body<'a, '_> {
    pub(super) fn opencl_geometry(&mut self, function: Std, operation: Operation<'a>) -> Result<Value<'a>> {
        use Std::*;
        let ty = operation.ty;
        let number = |value| Value::float(ty, value);
        Ok(match function {
            degrees | radians => {
                let [x] = self.widened(operation)?;
                self.binary("fmul", x, number(if function == degrees { 180.0 / PI } else { PI / 180.0 }))
            }
            fclamp => {
                let [x, low, high] = self.widened(operation)?;
                self.clamp(x, low, high)
            }
            mix => {
                let [x, y, weight] = self.widened(operation)?;
                let span = self.binary("fsub", y, x);
                self.intrinsic("fmuladd", ty, &[span, weight, x])
            }
            step => {
                let [edge, x] = self.widened(operation)?;
                let is_below = self.compare("fcmp olt", x, edge);
                self.select(is_below, number(0.0), number(1.0))
            }
            smoothstep => {
                let [low, high, x] = self.widened(operation)?;
                let (offset, span) = (self.binary("fsub", x, low), self.binary("fsub", high, low));
                let t = self.binary("fdiv", offset, span);
                let t = self.clamp(t, number(0.0), number(1.0));
                let (square, slope) =
                    (self.binary("fmul", t, t), self.intrinsic("fmuladd", ty, &[t, number(-2.0), number(3.0)]));
                self.binary("fmul", square, slope)
            }
            sign => {
                let [x] = self.widened(operation)?;
                let is_nonzero = self.compare("fcmp one", x, number(0.0));
                let size = self.select(is_nonzero, number(1.0), number(0.0));
                let (signed, is_nan) = (self.intrinsic("copysign", ty, &[size, x]), self.compare("fcmp uno", x, x));
                self.select(is_nan, number(0.0), signed)
            }
            cross => {
                let [a, b] = self.operands(operation)?;
                let [first, second] = [[1, 2], [2, 1]].map(|[by_a, by_b]| {
                    let (a, b) = (self.rotate_three(a, by_a), self.rotate_three(b, by_b));
                    self.binary("fmul", a, b)
                });
                self.binary("fsub", first, second)
            }
            length | fast_length => {
                let [p] = self.operands(operation)?;
                self.length(p, function == fast_length)
            }
            distance | fast_distance => {
                let [a, b] = self.operands(operation)?;
                let p = self.binary("fsub", a, b);
                self.length(p, function == fast_distance)
            }
            _ => {
                let [p] = self.operands(operation)?;
                let scaled = if function == normalize { self.scale_down(p).0 } else { p };
                let size = self.length(scaled, true);
                let is_zero = self.compare("fcmp oeq", size, Value::float(size.ty, 0.0));
                let size = self.splat(size, ty);
                let unit = self.binary("fdiv", scaled, size);
                self.select(is_zero, p, unit)
            }
        })
    }

    /// The operands, with scalars repeated to the result's length.
    fn widened<const N: usize>(&mut self, operation: Operation<'a>) -> Result<[Value<'a>; N]> {
        Ok(self.operands(operation)?.map(|value| self.splat(value, operation.ty)))
    }

    fn clamp(&mut self, x: Value<'a>, low: Value<'a>, high: Value<'a>) -> Value<'a> {
        let raised = self.intrinsic("maxnum", x.ty, &[x, low]);
        self.intrinsic("minnum", x.ty, &[raised, high])
    }

    /// Rotates the first three lanes, and zeroes a fourth.
    fn rotate_three(&mut self, p: Value<'a>, by: u32) -> Value<'a> {
        let lanes = p.ty.lanes;
        self.shuffle(p, Value::zero(p.ty), (0..lanes).map(|index| if index < 3 { (index + by) % 3 } else { lanes }))
    }

    fn length(&mut self, p: Value<'a>, may_overflow: bool) -> Value<'a> {
        if !may_overflow {
            let (scaled, scale) = self.scale_down(p);
            let length = self.length(scaled, true);
            return self.binary("fmul", length, scale);
        }
        let square = self.dot(p, p, FastMath::default());
        self.intrinsic("sqrt", square.ty, &[square])
    }

    /// Divides `p` by its largest magnitude, which is also returned, so that squares neither overflow nor vanish.
    fn scale_down(&mut self, p: Value<'a>) -> (Value<'a>, Value<'a>) {
        let ty = p.ty;
        let sizes = self.intrinsic("fabs", ty, &[p]);
        let scale = if ty.lanes == 0 { sizes } else { self.intrinsic("vector.reduce.fmax", ty.scalar(), &[sizes]) };
        let scales = self.splat(scale, ty);
        // The largest lanes are set outright, since 0/0 and inf/inf are NaN.
        let is_largest = self.compare("fcmp oeq", sizes, scales);
        let is_zero = self.compare("fcmp oeq", sizes, Value::float(ty, 0.0));
        let (one, quotient) =
            (self.intrinsic("copysign", ty, &[Value::float(ty, 1.0), p]), self.binary("fdiv", p, scales));
        let scaled = self.select(is_largest, one, quotient);
        (self.select(is_zero, p, scaled), scale)
    }
}
