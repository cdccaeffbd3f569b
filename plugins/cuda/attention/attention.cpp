// Attention and its gradient: cuBLAS's products around one kernel for the masks and the softmax.
// The scores lie in scratch memory, for as many queries at a time as fit a bound.
#include "attention/weights.hpp"
#include "compute/gemm.hpp"
#include "opdock/cuda/registry.hpp"
#include "reduce/reduction.hpp"

namespace opdock::cuda {
namespace {

#ifdef OPDOCK_CUDA_EMULATED
constexpr int64_t kMostScores = int64_t{1} << 12;  // so that small tests take several parts
#else
constexpr int64_t kMostScores = int64_t{1} << 26;
#endif
// Tensor cores want rows that start at multiples of 16 bytes.
constexpr int64_t kPitchUnit = 8;

// Memory in the layout of a tensor of heads.
struct HeadArray {
  const void* data;
  DType dtype;
  Heads heads;
};

class AttentionRun {
 public:
  AttentionRun(const RunContext& c, const AttentionSettings& settings, opd_precision precision)
      : c_(c),
        settings_(settings),
        precision_(precision),
        dtype_(c.input(kQueries).dtype()),
        q_(input(kQueries)),
        k_(input(kKeys)),
        v_(input(kValues)),
        group_(q_.heads.count / k_.heads.count) {}

  void forward() {
    if (k_.heads.length == 0) return clear(0);
    const HeadArray y{address_of(c_.output(0)), dtype_, settings_.result(c_)};
    for_each_part(false, [&] {
      find_scores(q_, k_, part_.scores);
      find_weights(c_, settings_, part_);
      mix_keys(part_.weights, v_, y);
    });
  }

  void backward() {
    if (k_.heads.length == 0 || c_.input(kResultGradient).count() == 0) {
      for (const int output : {kQueries, kKeys, kValues}) clear(output);
      return;
    }
    const HeadArray dy{address_of(c_.input(kResultGradient)), dtype_, settings_.result(c_)};
    const HeadArray dq{address_of(c_.output(kQueries)), dtype_, q_.heads};
    const HeadArray dk{sums_for(kKeys), DType::float32, k_.heads};
    const HeadArray dv{sums_for(kValues), DType::float32, v_.heads};
    for_each_part(true, [&] {
      find_scores(q_, k_, part_.scores);
      find_scores(dy, v_, const_cast<float*>(part_.slopes));
      find_weights(c_, settings_, part_);
      mix_keys(part_.score_slopes, k_, dq);
      mix_queries(part_.score_slopes, q_, dk);
      mix_queries(part_.weights, dy, dv);
    });
    round_sums(dk, kKeys);
    round_sums(dv, kValues);
  }

 private:
  HeadArray input(int index) const {
    return {address_of(c_.input(index)), dtype_, settings_.of(c_, index)};
  }
  void clear(int output) const {
    clear_bytes(c_, address_of(c_.output(output)), c_.output(output).byte_size());
  }

  // Several products add to these gradients, which therefore stay float32 until the end.
  void* sums_for(int output) const {
    return dtype_ == DType::float32 ? address_of(c_.output(output))
                                    : scratch<float>(c_, c_.output(output).count());
  }
  void round_sums(const HeadArray& sums, int output) const {
    const Array rounded = Array::flat(c_.output(output));
    reduce(c_, Reduction::sum, {const_cast<void*>(sums.data), sums.dtype, rounded.shape}, rounded);
  }

  template <class Compute>
  void for_each_part(bool has_slopes, const Compute& compute) {
    const Heads& q = q_.heads;
    const int64_t pitch = round_up(k_.heads.length, kPitchUnit);
    const int64_t each_query = dim_product(q.count, pitch);
    const int64_t queries = std::clamp<int64_t>(kMostScores / each_query, 1, q.length);
    const int64_t samples = std::clamp<int64_t>(kMostScores / (queries * each_query), 1, q.batch);
    const auto allocate = [&](void*& narrowed) {
      const int64_t count = samples * queries * each_query;
      auto* wide = scratch<float>(c_, count);
      narrowed = dtype_ == DType::float32 ? static_cast<void*>(wide) : scratch<uint16_t>(c_, count);
      return wide;
    };
    part_ = {.pitch = pitch};
    part_.scores = allocate(part_.weights);
    if (has_slopes) part_.slopes = allocate(part_.score_slopes);
    for (part_.first_sample = 0; part_.first_sample < q.batch; part_.first_sample += samples) {
      part_.samples = std::min(samples, q.batch - part_.first_sample);
      for (part_.first_query = 0; part_.first_query < q.length; part_.first_query += queries) {
        part_.queries = std::min(queries, q.length - part_.first_query);
        compute();
      }
    }
  }

  // The matrices of the part, along the samples and the heads of the keys. `member` says which of
  // the queries' heads that share one of those is meant.
  Matrices by_query(const HeadArray& a, int64_t member) const {
    const Heads& h = a.heads;
    return Matrices{a.data,
                    a.dtype,
                    {part_.queries, h.size},
                    h.stride(),
                    {h.offset(1, 0, 0), h.offset(0, group_, 0)}}
        .moved(h.offset(part_.first_sample, member, part_.first_query));
  }
  Matrices by_key(const HeadArray& a) const {
    const Heads& h = a.heads;
    return Matrices{
        a.data, a.dtype, {h.length, h.size}, h.stride(), {h.offset(1, 0, 0), h.offset(0, 1, 0)}}
        .moved(h.offset(part_.first_sample, 0, 0));
  }
  Matrices by_both(const void* data, DType dtype, int64_t member) const {
    const int64_t plane = part_.queries * part_.pitch;
    return Matrices{data,
                    dtype,
                    {part_.queries, k_.heads.length},
                    part_.pitch,
                    {q_.heads.count * plane, group_ * plane}}
        .moved(member * plane);
  }
  void multiply(const Matrices& a, const Matrices& b, const Matrices& result,
                bool adds = false) const {
    gemm(c_, precision_, {a, b, result, {part_.samples, k_.heads.count}, adds});
  }

  void find_scores(const HeadArray& queries, const HeadArray& keys, float* scores) const {
    if (keys.heads.size == 0) {
      const int64_t rows = part_.samples * q_.heads.count * part_.queries;
      return clear_bytes(c_, scores, rows * part_.pitch * int64_t{sizeof(float)});
    }
    for (int64_t member = 0; member < group_; ++member)
      multiply(by_query(queries, member), by_key(keys).transposed(),
               by_both(scores, DType::float32, member));
  }
  void mix_keys(const void* weights, const HeadArray& keys, const HeadArray& result) const {
    for (int64_t member = 0; member < group_; ++member)
      multiply(by_both(weights, dtype_, member), by_key(keys), by_query(result, member));
  }
  void mix_queries(const void* weights, const HeadArray& queries, const HeadArray& sums) const {
    for (int64_t member = 0; member < group_; ++member) {
      multiply(by_both(weights, dtype_, member).transposed(), by_query(queries, member),
               by_key(sums), member > 0 || part_.first_query > 0);
    }
  }

  const RunContext& c_;
  const AttentionSettings& settings_;
  opd_precision precision_;
  DType dtype_;
  HeadArray q_;
  HeadArray k_;
  HeadArray v_;
  int64_t group_;
  AttentionPart part_{};
};

template <void (AttentionRun::*Direction)()>
class Attention {
 public:
  explicit Attention(const KernelSetup& setup) : settings_(setup), precision_(setup.precision()) {}
  void run(const RunContext& c) const { (AttentionRun(c, settings_, precision_).*Direction)(); }

 private:
  AttentionSettings settings_;
  opd_precision precision_;
};

}  // namespace

void add_attention(Registry& r) {
  for (const DType dtype : kEachFloat) {
    const std::vector<DTypes> dtypes{dtype,     dtype,  dtype,    kFloats | DType::boolean,
                                     kIndex,    kIndex, kFloat32, kAnyDType,
                                     kAnyDType, dtype};
    add_kernel<Attention<&AttentionRun::forward>>(r, "Attention@2", dtypes).capturable();
    add_kernel<Attention<&AttentionRun::backward>>(r, "AttentionBackward@2", dtypes).capturable();
  }
}

}  // namespace opdock::cuda
