/* What the host's code and the kernels both use. It is C++ and OpenCL C. */
#ifndef OPDOCK_OPENCL_SHARED_H
#define OPDOCK_OPENCL_SHARED_H

#ifdef __cplusplus
#include <cstdint>
namespace opdock::opencl {
#else
typedef long int64_t;
#endif

enum {
  kMostGroupItems = 256, /* the size of a group, unless a limit is lower */
  kInnerLoops = 4,
  kScanRun = 4 /* the numbers that one item of a prefix sum takes */
};

/* How far up to three operands move in each of its turns. */
struct Loop {
  int64_t size;
  int64_t a;
  int64_t b;
  int64_t c;
};

/* Nested loops, the innermost first. A parameter that is indexed by a variable would be copied for
 * every work-item, so the few walks with more loops have the others in a buffer. */
struct Walk {
  int64_t rank;
  struct Loop first;
  struct Loop second;
  struct Loop third;
  struct Loop fourth;
};

/* Of the inputs a, b and c, and the constants s and t. */
enum Function {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kPower,
  kMaximum,
  kMinimum,
  kScale,           /* s a */
  kConstantPower,   /* a^s */
  kScaledRatio,     /* s a / b, and 0 if b is */
  kDivisorGradient, /* -a / b c */
  kMultiplyAdd,     /* a b + c */
  kWhereEqual,      /* c if a is b, or else 0 */
  kPRelu,
  kPReluGradient, /* takes X, dY and the slope */
  kPReluSlopeTerm,
  kSquare,
  kSquareRoot,
  kFirstFormula /* and those that formulas.hpp numbers after it */
};

enum Reduction { kSum, kLargest };
enum Distribution { kUniform, kNormal, kUniformInteger };

/* A dtype is its kind in the low byte and its bits in the next, as in abi/value.h. */
enum NumberKind { kSigned = 0, kUnsigned = 1, kFloating = 2, kBoolean = 6 };

/* Depth, height and width, as in window.hpp. */
struct Windows {
  int64_t size[3];
  int64_t kernel_size[3];
  int64_t stride[3];
  int64_t dilation[3];
  int64_t head[3];
  int64_t steps[3];
};

/* Optimizers whose arithmetic is the same share a rule. */
enum Rule {
  kMomentum,
  kAdagrad,
  kAdam,
  kRmsProp,
  kAdadelta,
  kFtrl,
  kSgd,
  kMxnetAdam,
  kCentredRmsProp,
  kMxnetFtrl,
  kFtml
};

/* Each rule reads those that it has. */
struct RuleSettings {
  int rule;
  int is_nesterov;
  int is_decoupled;
  float rate;
  float wd;
  float shrink; /* a weight decay that joins the step */
  float momentum;
  float decay1;
  float decay2;
  float log_decay1;
  float log_decay2;
  float correction1;
  float correction2;
  float epsilon;
  float l1;
  float l2;
  float rescale_grad;
  float clip_gradient; /* negative for none */
  float clip_weights;
};

#ifdef __cplusplus
}  // namespace opdock::opencl
#endif

#endif
