/* Fine-tuning a model file on the caller's batches. docs/fine-tuning.md introduces it, and the
 * rules at the top of embed.h hold here too. Link with -lopdock_train -lopdock. */
#ifndef OPDOCK_TRAIN_H
#define OPDOCK_TRAIN_H

#include "embed.h"

#ifdef __cplusplus
extern "C" {
#endif

/* It serves one thread at a time, and keeps its host alive. */
typedef struct opdock_tuner opdock_tuner;

typedef struct opdock_tuner_options {
  uint64_t struct_size;
  opd_precision precision;
  opdock_fallback fallback;
} opdock_tuner_options;

/* `path` is an ONNX file or a bundle. `settings` is JSON text that chooses the weights, the loss,
 * the optimizer and the schedule. It trains on the host's device. */
opdock_error* opdock_tuner_open(opdock_host* host, const char* path, const char* settings,
                                const opdock_tuner_options* options, opdock_tuner** tuner);
void opdock_tuner_release(opdock_tuner* tuner);

/* The names of the file's weights that train, and of their adapters. NULL past the last. */
const char* opdock_tuner_weight(const opdock_tuner* tuner, size_t index);

/* Copies one of the model's inputs, or the labels, whose name is "label". It stays until it is set
 * again. Its sizes may differ from batch to batch. */
opdock_error* opdock_tuner_set_input(opdock_tuner* tuner, const char* name,
                                     const opdock_tensor* tensor);

/* These two give the batch's mean loss, unless `loss` is NULL. Only the first changes weights. */
opdock_error* opdock_tuner_step(opdock_tuner* tuner, float* loss);
opdock_error* opdock_tuner_evaluate(opdock_tuner* tuner, float* loss);
/* How many steps it has taken, with those of a checkpoint that it has loaded. */
int64_t opdock_tuner_steps(const opdock_tuner* tuner);

/* Writes the model, as ONNX if the path ends with ".onnx", and otherwise as a bundle. */
opdock_error* opdock_tuner_save(opdock_tuner* tuner, const char* path);

/* A tuner of the same file and settings goes on from a checkpoint bit for bit. */
opdock_error* opdock_tuner_save_checkpoint(opdock_tuner* tuner, const char* path);
opdock_error* opdock_tuner_load_checkpoint(opdock_tuner* tuner, const char* path);

#ifdef __cplusplus
}
#endif

#endif
