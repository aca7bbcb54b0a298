// Sends a YOLOv8 output to a server, without the rows that cannot matter, and prints its detections.
//
//   boxsieve-server &
//   npm install --prefix examples/node
//   node examples/node/client.js output.bin [HOST:PORT]
//
// output.bin holds the float32 tensor [1, 84, N], as NumPy's `tofile` writes it.
const fs = require("node:fs");
const path = require("node:path");
const grpc = require("@grpc/grpc-js");
const protoLoader = require("@grpc/proto-loader");

const PROTO = path.join(__dirname, "../../protos/boxsieve_protos/v1/postprocess.proto");
const BOX_CHANNELS = 4;
const CHANNELS = BOX_CHANNELS + 80;
const THRESHOLD = Math.fround(0.3); // The server compares in float32.

function rowsThatMatter(output, rowCount) {
  const matters = new Uint8Array(rowCount);
  for (let channel = BOX_CHANNELS; channel < CHANNELS; channel++) {
    for (let row = 0; row < rowCount; row++) {
      // Written so that a NaN is kept too, since the server counts those.
      if (!(output[channel * rowCount + row] <= THRESHOLD)) matters[row] = 1;
    }
  }
  return Int32Array.from(matters.keys()).filter((row) => matters[row]);
}

function prefilteredRequest(output) {
  const rowCount = output.length / CHANNELS;
  const rows = rowsThatMatter(output, rowCount);
  const fewer = new Float32Array(CHANNELS * rows.length);
  for (let channel = 0; channel < CHANNELS; channel++) {
    rows.forEach((row, place) => (fewer[channel * rows.length + place] = output[channel * rowCount + row]));
  }
  return {
    head: { layout: "LAYOUT_YOLOV8" },
    options: { scoreThreshold: THRESHOLD },
    inputs: [{ dataType: "DATA_TYPE_FLOAT32", shape: [1, CHANNELS, rows.length], data: Buffer.from(fewer.buffer) }],
    rowSubset: { rows: Buffer.from(rows.buffer), rowCount },
  };
}

// A typed array must be aligned, so the bytes are copied.
const valuesOf = (Type, bytes) => new Type(new Uint8Array(bytes).buffer);

function print(detections) {
  const boxes = valuesOf(Float32Array, detections.boxes);
  const classes = valuesOf(Int32Array, detections.classes);
  const rows = valuesOf(Int32Array, detections.indices);
  valuesOf(Float32Array, detections.scores).forEach((score, rank) => {
    const box = [...boxes.subarray(4 * rank, 4 * rank + 4)];
    console.log(JSON.stringify({ class: classes[rank], score, box, row: rows[rank] }));
  });
}

const [file, address = "localhost:50051"] = process.argv.slice(2);
const { v1 } = grpc.loadPackageDefinition(protoLoader.loadSync(PROTO, { defaults: true })).boxsieve;
const client = new v1.PostprocessService(address, grpc.credentials.createInsecure());
const request = prefilteredRequest(valuesOf(Float32Array, fs.readFileSync(file)));

client.postprocess(request, { deadline: Date.now() + 60_000 }, (error, response) => {
  client.close();
  if (error) throw error;
  print(response.detections);
  console.error(`sent ${request.inputs[0].shape[2]} rows, of which ${response.detections.invalidCounts[0]} invalid`);
});
