// Runs a saved boxsieve program on the CPU. docs/embedding.md says how to save one.
//
// Any thread may call any function, and several threads may run one program at once. A call uses only the
// calling thread. No function aborts or throws: one that fails returns NULL or -1, and boxsieve_error says
// why.
#ifndef BOXSIEVE_H
#define BOXSIEVE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { BOXSIEVE_CPU = 1 };
enum { BOXSIEVE_INT = 0, BOXSIEVE_UINT = 1, BOXSIEVE_FLOAT = 2, BOXSIEVE_BFLOAT = 4, BOXSIEVE_BOOL = 6 };

// This is DLPack's DLTensor, field for field and with the same codes, so a pointer to one may be cast.
typedef struct boxsieve_tensor {
  void* data;
  struct {
    int32_t device_type, device_id;
  } device;
  int32_t ndim;
  struct {
    uint8_t code, bits;
    uint16_t lanes;
  } dtype;
  const int64_t* shape;
  const int64_t* strides;  // In elements. NULL means that the tensor is compact, last axis fastest.
  uint64_t byte_offset;
} boxsieve_tensor;

typedef struct boxsieve_program boxsieve_program;

// Reads a saved program from its text, which is not needed afterwards.
boxsieve_program* boxsieve_load(const char* text, size_t byte_count);

// Frees a program that no thread is running. NULL is allowed.
void boxsieve_free(boxsieve_program* program);

// One of the sizes that the outputs' shapes need: "box_size", "extra_count", "keypoint_count" or
// "max_detections". The last is INT32_MAX if the program has no limit.
int64_t boxsieve_size(const boxsieve_program* program, const char* name);

// Turns a model's outputs into detections, and returns 0.
//
// `inputs` are in the program's order, and may have any strides. The results go into the caller's compact
// tensors `outputs`. Name only those that you want:
//
//   counts, valid_counts, invalid_counts   int32    [B]
//   truncated                              bool     [B]
//   boxes                                  float32  [B, M, box_size]
//   scores                                 float32  [B, M]
//   classes, indices                       int32    [B, M]
//   extras                                 float32  [B, M, extra_count]
//   keypoints                              float32  [B, M, keypoint_count, 3]
//
// M is yours to choose, and max_detections is always enough. The call fails if an image keeps more than M.
int boxsieve_run(const boxsieve_program* program, const boxsieve_tensor* inputs, size_t input_count,
                 const char* const* output_names, const boxsieve_tensor* outputs, size_t output_count);

// Why this thread's last failed call failed. The text lasts until the thread's next failure.
const char* boxsieve_error(void);

#ifdef __cplusplus
}
#endif
#endif
