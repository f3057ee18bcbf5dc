//! The emulated code's way to the real process.
#![allow(unsafe_code)]

/// Permission to use any address that the code names.
pub struct Memory(());

impl Memory {
    /// # Safety
    ///
    /// Every read, write and call made through the result must be valid.
    pub unsafe fn trusting() -> Memory {
        Memory(())
    }

    /// Reads up to eight bytes.
    pub fn read(&self, address: u64, size: usize) -> u64 {
        let mut bytes = [0; 8];
        // SAFETY: whoever made `self` vouches for the address.
        bytes[..size].copy_from_slice(unsafe { std::slice::from_raw_parts(address as *const u8, size) });
        u64::from_le_bytes(bytes)
    }

    /// Writes up to eight bytes.
    pub fn write(&self, address: u64, size: usize, value: u64) {
        // SAFETY: whoever made `self` vouches for the address.
        unsafe { std::ptr::copy_nonoverlapping(value.to_le_bytes()[..size].as_ptr(), address as *mut u8, size) }
    }

    /// Calls a C function.
    pub fn call(&self, address: u64, [a, b, c, d, e, f]: [u64; 6]) -> u64 {
        #[cfg(target_arch = "x86_64")]
        type Callee = extern "sysv64" fn(u64, u64, u64, u64, u64, u64) -> u64;
        #[cfg(not(target_arch = "x86_64"))]
        type Callee = extern "C" fn(u64, u64, u64, u64, u64, u64) -> u64;
        // SAFETY: whoever made `self` vouches for the callee, which ignores the registers that it takes nothing from.
        let callee = unsafe { std::mem::transmute::<*const (), Callee>(address as *const ()) };
        callee(a, b, c, d, e, f)
    }
}
