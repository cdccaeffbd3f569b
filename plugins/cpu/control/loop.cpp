#include "control/value_type.hpp"
#include "opdock/nested.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

// Before the carried values, the node has the limit and the condition, and the body is fed the
// step's number and the condition. It gives the condition first.
constexpr int kCarriedFeed = 2;
constexpr int kCarriedFetch = 1;

// The body's feeds and fetches, with types that hold in every step.
class LoopTypes {
 public:
  template <class Context>
  explicit LoopTypes(const Context& c)
      : binding(c.texts("feeds"), c.texts("fetches")),
        feeds(c.context()->inputs, c.context()->inputs + c.input_count()) {
    const int64_t count = c.integer("carried");
    require(count >= 0 && count <= std::min(c.input_count() - kCarriedFeed, c.output_count()) &&
                binding.abi()->feed_count == c.input_count() &&
                binding.abi()->fetch_count == kCarriedFetch + c.output_count(),
            "its feeds, fetches and carried values do not fit its inputs and outputs");
    const Shape none;
    for (const DType dtype : {DType::int64, DType::boolean}) {
      const opd_value number = describe_value(OPD_TENSOR, dtype, none);
      own.emplace_back(&number);
    }
    for (int i = kCarriedFeed; i < kCarriedFeed + count; ++i) {
      const opd_value* first = feeds[i];
      const std::string_view type = first->kind == OPD_OBJECT ? first->type_name : "";
      require(first->kind == OPD_TENSOR || type == kSequenceType || type == kOptionalType,
              "it cannot carry '", c.input_name(i),
              "', which is no tensor of numbers and no sequence");
      own.emplace_back(first);
    }
    while (widen(c)) {
    }
  }

  NetBinding binding;
  std::vector<Described> own;  // the feeds up to the last carried one
  std::vector<const opd_value*> feeds;
  std::vector<const opd_value*> fetches;

 private:
  template <class Context>
  bool widen(const Context& c) {
    for (size_t i = 0; i < own.size(); ++i) feeds[i] = own[i].abi();
    fetches = NestedNets(c.context()).infer(net_of(c, "body"), binding, feeds.data());
    bool has_changed = false;
    for (size_t i = kCarriedFeed; i < own.size(); ++i) {
      const char* name = c.input_name(static_cast<int>(i));
      has_changed = own[i].admit(fetches[i - kCarriedFeed + kCarriedFetch], name) || has_changed;
      require(!own[i].has_open_rank(), "the rank of '", name,
              "' changes from step to step, which is not supported");
    }
    return has_changed;
  }
};

void infer_loop(const InferContext& c) {
  LoopTypes types(c);
  const auto carried = static_cast<int>(c.integer("carried"));
  for (int o = 0; o < carried; ++o) types.own[kCarriedFeed + o].describe_output(c, o);
  for (int o = carried; o < c.output_count(); ++o) {
    const opd_value* part = types.fetches[kCarriedFetch + o];
    require(part->kind == OPD_TENSOR && part->rank != OPD_UNKNOWN_RANK, "the parts of '",
            c.output_name(o), "' should be tensors of numbers, of one rank");
    c.output(o, Tensor(part).dtype(), Tensor(part).shape().inserting(0, kUnknown));
  }
}

// A value between two steps. The body's own copy lasts only until it runs again.
class Carried {
 public:
  explicit Carried(const opd_value* value) : type_(value) { take(value); }

  void take(const opd_value* value) {
    type_ = Described(value);
    if (value->kind != OPD_OBJECT)
      return bytes_.assign(Tensor(value).bytes(),
                           Tensor(value).bytes() + Tensor(value).byte_size());
    sequence_ = *static_cast<const Sequence*>(value->data);
  }
  const opd_value* feed() {
    bytes_.reserve(1);  // even an empty tensor has an address
    return type_.abi(type_.abi()->kind == OPD_OBJECT ? static_cast<void*>(&sequence_)
                                                     : bytes_.data());
  }
  void give(const RunContext& c, int output) {
    if (type_.abi()->kind == OPD_OBJECT)
      return c.set_object(output, new Sequence(std::move(sequence_)));
    std::ranges::copy(bytes_, c.allocate(output, type_.shape()).bytes());
  }

 private:
  Described type_;
  std::vector<std::byte> bytes_;
  Sequence sequence_;
};

// What the steps give for one output. It lies in scratch memory, which counts towards the limit.
class Stacked {
 public:
  void add(const RunContext& c, const Tensor& part) {
    require(count_ == 0 || part.shape() == shape_, "one step gives ", shape_,
            " to stack, and another ", part.shape());
    shape_ = part.shape();
    const int64_t used = count_++ * part.byte_size();
    if (used + part.byte_size() > room_) {
      room_ = 2 * (used + part.byte_size());
      auto* larger = c.scratch<std::byte>(room_);
      std::copy_n(std::exchange(bytes_, larger), used, larger);
    }
    std::copy_n(part.bytes(), part.byte_size(), bytes_ + used);
  }
  void give(const RunContext& c, int output) const {
    Shape shape = count_ > 0 ? shape_.inserting(0, count_) : c.output(output).shape();
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = std::max<int64_t>(shape[axis], 0);
    const MutableTensor y = c.allocate(output, shape);
    std::copy_n(bytes_, y.byte_size(), y.bytes());
  }

 private:
  Shape shape_;
  int64_t count_ = 0;
  int64_t room_ = 0;
  std::byte* bytes_ = nullptr;
};

class Loop {
 public:
  explicit Loop(const KernelSetup& setup)
      : carried_(static_cast<int>(setup.integer("carried"))),
        body_(plan(setup, LoopTypes(setup))) {}

  void run(const RunContext& c) const {
    const int64_t limit = c.has_input(0) ? single(c.input(0)).integer(0) : INT64_MAX;
    bool goes_on = !c.has_input(1) || *single(c.input(1)).data<bool>();
    int64_t step = 0;
    const Shape none;
    std::array counters{describe_value(OPD_TENSOR, DType::int64, none, &step),
                        describe_value(OPD_TENSOR, DType::boolean, none, &goes_on)};
    std::vector<const opd_value*> feeds(c.abi()->inputs, c.abi()->inputs + c.input_count());
    for (const int i : {0, 1}) counters[i].count = 1, feeds[i] = &counters[i];
    std::vector<Carried> state(feeds.begin() + kCarriedFeed,
                               feeds.begin() + kCarriedFeed + carried_);
    std::vector<Stacked> stacks(c.output_count() - carried_);
    std::vector<const opd_value*> fetches;
    for (; step < limit && goes_on; ++step) {
      if (c.is_cancelled()) throw Error("the run was cancelled", OPD_CANCELLED);
      for (int i = 0; i < carried_; ++i) feeds[kCarriedFeed + i] = state[i].feed();
      fetches.assign(kCarriedFetch + c.output_count(), nullptr);
      body_.run(c, feeds.data(), fetches.data());
      if (c.has_input(1)) goes_on = *single(Tensor(fetches[0])).data<bool>();
      for (int o = 0; o < c.output_count(); ++o) {
        const opd_value* result = fetches[kCarriedFetch + o];
        o < carried_ ? state[o].take(result) : stacks[o - carried_].add(c, Tensor(result));
      }
    }
    for (int o = 0; o < c.output_count(); ++o)
      o < carried_ ? state[o].give(c, o) : stacks[o - carried_].give(c, o);
  }

 private:
  static NetPlan plan(const KernelSetup& setup, const LoopTypes& types) {
    return {setup, net_of(setup, "body"), types.binding, types.feeds.data()};
  }
  static Tensor single(const Tensor& tensor) {
    require(tensor.count() == 1, "a limit or a condition should have 1 element, not the shape ",
            tensor.shape());
    return tensor;
  }

  int carried_;
  NetPlan body_;
};

}  // namespace

void add_loop(Registry& r) {
  r.define("Loop@2", "Runs a net again and again. Cancelling the run stops it.")
      .input("limit", "The most steps; none by default.", kSkippable)
      .input("condition",
             "Whether to take the first step. Without it, the conditions that the body gives are "
             "ignored.",
             kSkippable)
      .input("X", "The carried values at the start, and then all else that the body reads.",
             kOptional | kVariadic)
      .output("Y",
              "The carried values at the end, and then the body's other results, stacked on a new "
              "first axis.",
              kVariadic)
      .required("body", AttributeType::net, "One step.")
      .required("carried", AttributeType::integer, "How many values go from one step to the next.")
      .required("feeds", AttributeType::texts,
                "What the body calls the step's number, the condition and each X.")
      .required("fetches", AttributeType::texts,
                "What it calls the next condition and its part of each Y.")
      .on_cpu()
      .infer(infer_loop);
  r.kernel<Loop>("Loop@2", {kInt64, DType::boolean, kAnyDType}).runs_when_empty();
}

}  // namespace opdock::cpu
