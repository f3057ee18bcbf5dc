// The half of web.py that runs in Node or in a browser. An engine is a function that makes one call.

async function read(file) {
  const url = new URL(file, import.meta.url);
  const bytes = url.protocol === "file:" ? (await import("node:fs/promises")).readFile(url) : (await fetch(url)).arrayBuffer();
  return new Uint8Array(await bytes);
}

const TYPES = { float32: Float32Array, int32: Int32Array, int64: BigInt64Array, uint8: Uint8Array, int8: Int8Array };
const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([key, it]) => [key, change(it)]));

async function inputsOf(model) {
  const inputs = JSON.parse(new TextDecoder().decode(await read(`${model}/inputs.json`)));
  return mapValues(inputs, (input) => ({ ...input, data: TYPES[input.dtype].from(input.data, input.dtype === "int64" ? BigInt : Number) }));
}

const ours = (cpu) => async (model, inputs) => {
  const compiled = await (await import(`./${model}/${cpu}.mjs`)).load();
  return () => compiled.call(inputs);
};

const ENGINES = {
  simd: ours("simd"),
  "relaxed-simd": ours("relaxed-simd"),

  async litert(model, inputs) {
    const { loadAndCompile, loadLiteRt, Tensor } = await import("@litertjs/core");
    await loadLiteRt("/node_modules/@litertjs/core/wasm/");
    const compiled = await loadAndCompile(await read(`${model}/model.tflite`), { accelerator: "wasm" });
    const runner = compiled.signatures.serving_default;
    return async () => {
      const tensors = mapValues(inputs, ({ data, shape }) => new Tensor(data, shape));
      const results = await runner.run(tensors);
      const outputs = mapValues(results, (tensor) => tensor.toTypedArray());
      [...Object.values(tensors), ...Object.values(results)].forEach((tensor) => tensor.delete());
      return outputs;
    };
  },

  async onnxruntime(model, inputs) {
    const ort = await import("/node_modules/onnxruntime-web/dist/ort.wasm.min.mjs");
    ort.env.wasm.numThreads = 1;
    const session = await ort.InferenceSession.create(await read(`${model}/model.onnx`));
    const feeds = mapValues(inputs, ({ dtype, data, shape }) => new ort.Tensor(dtype, data, shape));
    return async () => mapValues(await session.run(feeds), (tensor) => tensor.data);
  },
};

const loaded = {};

// Loads an engine, and gives its outputs as lists, or why it has none.
export async function start(model, engine) {
  try {
    loaded[engine] = await ENGINES[engine](model, await inputsOf(model));
    return mapValues(await loaded[engine](), (data) => Array.from(data, Number));
  } catch (error) {
    return String(error);
  }
}

// The mean milliseconds of a call, over about `milliseconds`.
export async function time(engine, milliseconds) {
  const began = performance.now();
  for (let calls = 1; ; calls++) {
    await loaded[engine]();
    const elapsed = performance.now() - began;
    if (elapsed >= milliseconds) return elapsed / calls;
  }
}
