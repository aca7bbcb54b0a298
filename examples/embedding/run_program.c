// Runs a saved program on one frame of a YOLOv8 detector's output, and prints the detections.
//
//   run_program PROGRAM.json OUTPUT.bin CHANNELS
//
// OUTPUT.bin stands in for your runtime: it holds the float32 values of a [1, CHANNELS, rows] tensor.
#include <boxsieve.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROOM = 300 };

static void* read_file(const char* path, size_t* byte_count) {
  FILE* file = fopen(path, "rb");
  if (!file || fseek(file, 0, SEEK_END)) perror(path), exit(1);
  *byte_count = (size_t)ftell(file);
  rewind(file);
  void* bytes = malloc(*byte_count);
  if (!bytes || fread(bytes, 1, *byte_count, file) != *byte_count) perror(path), exit(1);
  fclose(file);
  return bytes;
}

static boxsieve_tensor tensor_of(void* data, uint8_t code, int32_t ndim, const int64_t* shape) {
  return (boxsieve_tensor){data, {BOXSIEVE_CPU, 0}, ndim, {code, 32, 1}, shape, NULL, 0};
}

int main(int argc, char** argv) {
  const int channels = argc == 4 ? atoi(argv[3]) : 0;
  if (channels < 1) return fprintf(stderr, "usage: run_program PROGRAM.json OUTPUT.bin CHANNELS\n"), 2;

  size_t byte_count;
  char* text = read_file(argv[1], &byte_count);
  boxsieve_program* program = boxsieve_load(text, byte_count);
  free(text);
  if (!program) return fprintf(stderr, "%s\n", boxsieve_error()), 1;

  float* values = read_file(argv[2], &byte_count);
  const int64_t input_shape[] = {1, channels, (int64_t)(byte_count / sizeof(float)) / channels};
  const boxsieve_tensor input = tensor_of(values, BOXSIEVE_FLOAT, 3, input_shape);

  int32_t count = 0, classes[ROOM];
  float boxes[ROOM][4], scores[ROOM];
  const int64_t shape[] = {1, ROOM, 4};
  const char* const names[] = {"counts", "classes", "scores", "boxes"};
  const boxsieve_tensor outputs[] = {
      tensor_of(&count, BOXSIEVE_INT, 1, shape),
      tensor_of(classes, BOXSIEVE_INT, 2, shape),
      tensor_of(scores, BOXSIEVE_FLOAT, 2, shape),
      tensor_of(boxes, BOXSIEVE_FLOAT, 3, shape),
  };
  const int status = boxsieve_run(program, &input, 1, names, outputs, 4);
  free(values);
  boxsieve_free(program);
  if (status) return fprintf(stderr, "%s\n", boxsieve_error()), 1;

  for (int i = 0; i < count; ++i)
    printf("class %d score %.9g box %.9g %.9g %.9g %.9g\n", classes[i], scores[i], boxes[i][0], boxes[i][1],
           boxes[i][2], boxes[i][3]);
  return 0;
}
