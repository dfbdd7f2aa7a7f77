//! The little of `core` that the kernel needs, so that the sample builds with no GPU target installed.

#![feature(no_core, lang_items)]
#![no_core]
#![allow(internal_features)]

#[lang = "pointee_sized"]
pub trait PointeeSized {}

#[lang = "meta_sized"]
pub trait MetaSized: PointeeSized {}

#[lang = "sized"]
pub trait Sized: MetaSized {}

#[lang = "copy"]
pub trait Copy {}

impl Copy for f32 {}

#[lang = "mul"]
pub trait Mul<Other = Self> {
    type Output;
    fn mul(self, other: Other) -> Self::Output;
}

impl Mul for f32 {
    type Output = f32;

    fn mul(self, other: f32) -> f32 {
        self * other
    }
}

#[inline(never)]
pub fn square(x: f32) -> f32 {
    x * x
}
