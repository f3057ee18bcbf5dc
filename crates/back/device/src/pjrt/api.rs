//! The PJRT C API, behind safe types.
//!
//! Each function takes one struct: its size, a list of extensions, and fields that each fill a word. Later versions
//! only append fields, for which zero is the default. So every call here passes the same zeroed block of words, and
//! the comment on each entry lists the fields that follow the first two.

use std::path::Path;

use tenrace_tensor::{Buffer, DType, Error, ErrorKind, Result, Tensor, element_count, ensure};

use crate::pjrt::options;

/// (error)
const ERROR_DESTROY: usize = 0;
/// (error) -> text, length
const ERROR_MESSAGE: usize = 1;
/// (error) -> code
const ERROR_CODE: usize = 2;
const PLUGIN_INITIALIZE: usize = 3;
/// (event)
const EVENT_DESTROY: usize = 5;
/// (event)
const EVENT_AWAIT: usize = 8;
/// (options, count, four words for callbacks) -> client
const CLIENT_CREATE: usize = 10;
/// (client) -> text, length
const PLATFORM_NAME: usize = 12;
/// (client) -> devices, count
const ADDRESSABLE_DEVICES: usize = 16;
/// (client, program, options, length) -> executable
const COMPILE: usize = 20;
/// (client, data, type, dims, rank, strides, count, semantics, device, memory, layout) -> event, buffer
const BUFFER_FROM_HOST: usize = 22;
/// (description) -> id
const DEVICE_ID: usize = 23;
/// (description) -> text, length
const DEVICE_KIND: usize = 26;
/// (device) -> description
const DEVICE_DESCRIPTION: usize = 29;
/// (program)
const PROGRAM_DESTROY: usize = 40;
/// (program) -> count
const PROGRAM_OUTPUTS: usize = 44;
/// (executable)
const EXECUTABLE_DESTROY: usize = 50;
/// (executable) -> program
const EXECUTABLE_PROGRAM: usize = 51;
/// (executable, options, argument lists, devices, arguments, output lists, events, device)
const EXECUTE: usize = 55;
/// (buffer)
const BUFFER_DESTROY: usize = 58;
/// (buffer, layout, destination, length) -> event
const BUFFER_TO_HOST: usize = 70;

/// The words of `PJRT_Api` before its functions: its size, its extensions, and a version struct of three words.
const API_HEADER: usize = 5;
/// Well before any plugin that pip offers, and after the last change to the fields above.
const OLDEST_MINOR_VERSION: u32 = 54;
const BLOCK_WORDS: usize = 32;

type Block = [usize; BLOCK_WORDS];

fn block(fields: &[usize]) -> Block {
    let mut block = [0; BLOCK_WORDS];
    block[0] = size_of::<Block>();
    block[2..][..fields.len()].copy_from_slice(fields);
    block
}

fn address<T>(items: &[T]) -> usize {
    items.as_ptr().expose_provenance()
}

fn address_mut<T>(items: &mut [T]) -> usize {
    items.as_mut_ptr().expose_provenance()
}

/// # Safety
/// `count` items lie at `address`, unless that is 0.
unsafe fn copied<T: Clone>(address: usize, count: usize) -> Vec<T> {
    if count == 0 {
        return Vec::new();
    }
    // SAFETY: the caller says so.
    unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance::<T>(address), count) }.to_vec()
}

/// A plugin's functions. PJRT lets any thread call them.
struct Api {
    entries: Vec<usize>,
    /// The process that has the plugin's threads.
    process: u32,
}

impl Api {
    /// Gives the `N` fields after `inputs`.
    ///
    /// # Safety
    /// `inputs` are what `entry` takes, and all that they point to is alive.
    unsafe fn call<const N: usize>(&self, entry: usize, inputs: &[usize]) -> Result<[usize; N]> {
        ensure!(self.process == std::process::id(), "a device cannot be used after a fork; start the process by spawn");
        // SAFETY: the caller says so.
        let (error, outputs) = unsafe { self.raw(entry, inputs) };
        if error == 0 {
            return Ok(outputs);
        }
        // SAFETY: the error is ours until it is destroyed, and so is its text.
        let (text, [code]) = unsafe {
            let [text, length] = self.raw(ERROR_MESSAGE, &[error]).1;
            let described = (copied(text, length), self.raw(ERROR_CODE, &[error]).1);
            self.raw::<0>(ERROR_DESTROY, &[error]);
            described
        };
        let kind = match code {
            3 | 11 => ErrorKind::Invalid,
            2 | 12 | 13 => ErrorKind::Unsupported,
            _ => ErrorKind::Io,
        };
        Err(Error::new(kind, format_args!("the device's plugin says: {:.2000}", String::from_utf8_lossy(&text))))
    }

    /// # Safety
    /// As for [`Api::call`].
    unsafe fn raw<const N: usize>(&self, entry: usize, inputs: &[usize]) -> (usize, [usize; N]) {
        let mut block = block(inputs);
        // SAFETY: every entry takes a pointer to its struct, and returns an error or nothing. Nothing is read as an error.
        let error = unsafe {
            let function = std::mem::transmute::<usize, unsafe extern "C" fn(*mut Block) -> usize>(self.entries[entry]);
            function(&raw mut block)
        };
        (error, std::array::from_fn(|index| block[2 + inputs.len() + index]))
    }

    /// # Safety
    /// `event` is ours, and is not used again.
    unsafe fn finish(&self, event: usize) -> Result<()> {
        // SAFETY: the caller says so.
        unsafe {
            let outcome = self.call(EVENT_AWAIT, &[event]);
            self.call::<0>(EVENT_DESTROY, &[event]).and(outcome).map(|[]| ())
        }
    }

    /// # Safety
    /// `entry` takes `object`, and gives a text that the object owns.
    unsafe fn text(&self, entry: usize, object: usize) -> Result<String> {
        // SAFETY: the caller says so.
        let bytes = unsafe { self.call(entry, &[object]).map(|[text, length]| copied(text, length)) }?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

pub struct Client {
    api: Api,
    handle: usize,
    /// The handle and the id of each device.
    devices: Vec<(usize, i64)>,
    /// What each device is.
    pub kinds: Vec<String>,
    pub platform: String,
    pub version: (u32, u32),
}

fn load(path: &Path) -> Result<(Api, (u32, u32))> {
    let unloadable = |error: libloading::Error| {
        let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        Error::invalid(format!("it is no PJRT plugin: {cause}"))
    };
    // SAFETY: whoever names a plugin trusts its code. The library stays loaded, so its table does too.
    let table = unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(path).map_err(unloadable)?));
        library.get::<unsafe extern "C" fn() -> usize>("GetPjrtApi").map_err(unloadable)?()
    };
    ensure!(table != 0, "it gives no PJRT API");
    // SAFETY: the table starts with its size.
    let words = unsafe { copied::<usize>(table, copied::<usize>(table, 1)[0] / size_of::<usize>()) };
    let both = words.get(API_HEADER - 1).map_or(0, |&word| word as u64);
    let (major, minor) = (both as u32, (both >> 32) as u32);
    ensure!(
        major == 0 && minor >= OLDEST_MINOR_VERSION && words.len() > API_HEADER + BUFFER_TO_HOST,
        "it has version {major}.{minor} of the PJRT API; install one with 0.{OLDEST_MINOR_VERSION} or a later 0.x"
    );
    Ok((Api { entries: words[API_HEADER..].to_vec(), process: std::process::id() }, (major, minor)))
}

/// The most of a GPU's memory to take, from the value of `TENRACE_GPU_MEMORY`.
fn memory_share(setting: Option<&str>) -> Result<f32> {
    let setting = setting.unwrap_or("0.75");
    let share = setting.parse().ok().filter(|share| *share > 0.0 && *share <= 1.0);
    share.ok_or_else(|| {
        Error::invalid(format!("TENRACE_GPU_MEMORY is `{setting}`; set it to a share above 0 and up to 1, such as 0.4"))
    })
}

impl Client {
    pub(crate) fn open(path: &Path, is_cuda: bool) -> Result<Client> {
        const FLOAT: usize = 3;
        const BOOL: usize = 4;
        let (api, version) = load(path)?;
        // Unless told otherwise, the CUDA plugin takes three quarters of the device's memory at once.
        let share = memory_share(std::env::var("TENRACE_GPU_MEMORY").ok().as_deref())?.to_bits() as usize;
        let option = |name: &'static str, ty, value| {
            [7 * size_of::<usize>(), 0, address(name.as_bytes()), name.len(), ty, value, 1]
        };
        let options = [option("preallocate", BOOL, false.into()), option("memory_fraction", FLOAT, share)].concat();
        // SAFETY: the options outlive the call, and the client owns its devices and their descriptions.
        unsafe {
            api.call::<0>(PLUGIN_INITIALIZE, &[])?;
            let [handle] = api.call(CLIENT_CREATE, &[address(&options), if is_cuda { 2 } else { 0 }, 0, 0, 0, 0])?;
            let ([list, count], mut devices, mut kinds) = (api.call(ADDRESSABLE_DEVICES, &[handle])?, vec![], vec![]);
            for device in copied::<usize>(list, count) {
                let [description] = api.call(DEVICE_DESCRIPTION, &[device])?;
                devices.push((device, api.call::<1>(DEVICE_ID, &[description])?[0] as i64));
                kinds.push(api.text(DEVICE_KIND, description)?);
            }
            Ok(Client { platform: api.text(PLATFORM_NAME, handle)?, api, handle, devices, kinds, version })
        }
    }

    /// Compiles StableHLO text, to run one replica on each of `devices`.
    /// `outputs` are the types of the results of its `main`.
    pub fn compile(
        &'static self,
        text: &str,
        devices: &[usize],
        outputs: Vec<(DType, Vec<usize>)>,
    ) -> Result<Executable> {
        let options = options::replicated_on(devices.iter().map(|&device| self.devices[device].1).collect());
        let program = block(&[address(text.as_bytes()), text.len(), address(b"mlir"), 4]);
        // SAFETY: the program, its text and the options outlive the call.
        let [handle] =
            unsafe { self.api.call(COMPILE, &[self.handle, address(&program), address(&options), options.len()]) }?;
        let executable = Executable { client: self, handle, devices: devices.to_vec(), outputs };
        // SAFETY: the program is ours from when it is given until it is destroyed.
        let [count] = unsafe {
            let [program] = self.api.call(EXECUTABLE_PROGRAM, &[handle])?;
            let count = self.api.call(PROGRAM_OUTPUTS, &[program]);
            self.api.call::<0>(PROGRAM_DESTROY, &[program]).and(count)
        }?;
        ensure!(count == executable.outputs.len(), "the compiled program has {count} outputs, which were not expected");
        Ok(executable)
    }

    pub fn upload(&'static self, tensor: &Tensor, device: usize) -> Result<DeviceBuffer> {
        use DType::*;
        const TYPES: [DType; 15] = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, BF16, C64, C128];
        let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
        let number = TYPES.iter().position(|&other| other == dtype);
        let number = 1 + number.ok_or_else(|| Error::unsupported(format!("a device cannot hold {dtype}")))?;
        let (data, target) = (address(tensor.bytes()), self.devices[device].0);
        let fields = [self.handle, data, number, address(&shape), shape.len(), 0, 0, 0, target, 0, 0];
        // SAFETY: with semantics 0, the plugin reads the data only during the call. A size is an `int64_t`.
        unsafe {
            let [event, handle] = self.api.call(BUFFER_FROM_HOST, &fields)?;
            let buffer = DeviceBuffer { client: self, handle, device, dtype, shape };
            self.api.finish(event).map(|()| buffer)
        }
    }
}

pub struct DeviceBuffer {
    client: &'static Client,
    handle: usize,
    device: usize,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl DeviceBuffer {
    pub fn is_on(&self, client: &Client, device: usize) -> bool {
        std::ptr::eq(self.client, client) && self.device == device
    }

    /// The elements, in row-major order.
    pub fn download(&self) -> Result<Buffer> {
        let (api, length) = (&self.client.api, element_count(&self.shape)? * self.dtype.size());
        let (mut bytes, order) = (Buffer::zeroed(length)?, Vec::from_iter((0..self.shape.len()).rev()));
        // A union that holds a struct of seven words, and then the tag 0 for a layout by order of axes.
        let layout = block(&[7 * size_of::<usize>(), 0, address(&order), order.len()]);
        if length > 0 {
            // SAFETY: the destination has the stated length, and outlives the event.
            unsafe {
                let [event] =
                    api.call(BUFFER_TO_HOST, &[self.handle, address(&layout), address_mut(bytes.bytes_mut()), length])?;
                api.finish(event)?;
            }
        }
        Ok(bytes)
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and is not used again.
        _ = unsafe { self.client.api.call::<0>(BUFFER_DESTROY, &[self.handle]) };
    }
}

pub struct Executable {
    client: &'static Client,
    handle: usize,
    devices: Vec<usize>,
    outputs: Vec<(DType, Vec<usize>)>,
}

impl Executable {
    /// Takes the arguments of each replica, waits, and gives the outputs of each.
    pub fn run(&self, arguments: &[Vec<&DeviceBuffer>]) -> Result<Vec<Vec<DeviceBuffer>>> {
        let (client, replicas, count) = (self.client, self.devices.len(), arguments[0].len());
        assert!(arguments.len() == replicas && arguments.iter().all(|list| list.len() == count));
        let inputs = Vec::from_iter(arguments.iter().map(|list| Vec::from_iter(list.iter().map(|it| it.handle))));
        let (mut outputs, mut events) = (vec![vec![0usize; self.outputs.len()]; replicas], vec![0usize; replicas]);
        let input_lists = Vec::from_iter(inputs.iter().map(|list| address(list)));
        let (output_lists, options) = (Vec::from_iter(outputs.iter_mut().map(|list| address_mut(list))), block(&[]));
        let lists = [address(&input_lists), replicas, count, address(&output_lists), address_mut(&mut events)];
        // SAFETY: each list has the stated length and outlives the call, and each replica has room for its outputs.
        unsafe { client.api.call::<0>(EXECUTE, &[&[self.handle, address(&options)], &lists[..]].concat()) }?;
        let own = |(handles, &device): (Vec<usize>, &usize)| {
            let typed = handles.into_iter().zip(self.outputs.iter().cloned());
            typed.map(|(handle, (dtype, shape))| DeviceBuffer { client, handle, device, dtype, shape }).collect()
        };
        let buffers = outputs.into_iter().zip(&self.devices).map(own).collect();
        // SAFETY: the call gave us each event.
        let outcomes = Vec::from_iter(events.into_iter().map(|event| unsafe { client.api.finish(event) }));
        outcomes.into_iter().collect::<Result<()>>().map(|()| buffers)
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and is not used again.
        _ = unsafe { self.client.api.call::<0>(EXECUTABLE_DESTROY, &[self.handle]) };
    }
}

#[cfg(test)]
mod tests {
    use super::memory_share;

    #[test]
    fn the_share_of_memory_is_a_fraction() {
        assert_eq!([None, Some("0.4"), Some("1")].map(|setting| memory_share(setting).unwrap()), [0.75, 0.4, 1.0]);
        assert!(["0", "40%", "1.5", "NaN"].into_iter().all(|setting| memory_share(Some(setting)).is_err()));
    }
}
