// The optimizers' rules, and one walk that serves every form of gradient.

// One weight with its state, in the order of the operator's inputs, and the outputs that are like
// the gradient. Ftrl's pair is n and z.
typedef struct {
  float weight;
  float state[3];
  float step[2];
} Element;

float moving_average(float decay, float old, float next) {
  return decay * old + (1 - decay) * next;
}
float with_decay(float wd, float weight, float g) { return wd == 0 ? g : g + wd * weight; }
float clipped(float x, float bound) {
  return bound < 0 ? x : x > bound ? bound : x < -bound ? -bound : x;
}

// MXNet's SGD clips before it adds the decay, and its adaptive rules after.
float prepare_gradient(const struct RuleSettings* s, float weight, float g) {
  g *= s->rescale_grad;
  if (s->rule == kSgd) return with_decay(s->wd, weight, clipped(g, s->clip_gradient));
  return clipped(with_decay(s->wd, weight, g), s->clip_gradient);
}

void momentum(const struct RuleSettings* s, float g, Element* e) {
  const float old = e->state[0];
  e->state[0] = s->momentum * old + s->rate * g;
  e->step[0] = s->is_nesterov ? (1 + s->momentum) * e->state[0] - s->momentum * old : e->state[0];
  e->weight -= e->step[0];
}

void adagrad(const struct RuleSettings* s, float g, Element* e) {
  e->state[0] = s->decay1 * e->state[0] + g * g;
  e->step[0] = s->rate / (sqrt(e->state[0]) + s->epsilon);
  // With an epsilon of 0, an element that has never had a gradient would become 0 / 0.
  e->step[1] = g == 0 ? 0 : e->step[0] * g;
  e->weight += e->step[1];
}

void adam(const struct RuleSettings* s, float g, Element* e) {
  e->state[0] = moving_average(s->decay1, e->state[0], g);
  e->state[1] = moving_average(s->decay2, e->state[1], g * g);
  const float direction = s->correction1 * e->state[0] / (sqrt(e->state[1]) + s->epsilon);
  e->step[0] = with_decay(s->shrink, e->weight, direction);
  e->weight += (s->rule == kAdam ? s->rate : -s->rate) * e->step[0];
}

void rms_prop(const struct RuleSettings* s, float g, Element* e) {
  e->state[0] = moving_average(s->decay1, e->state[0], g * g);
  const float step = s->rate * g / sqrt(e->state[0] + s->epsilon);
  e->step[0] = e->state[1] = s->momentum * e->state[1] + step;
  e->weight = clipped(e->weight - step, s->clip_weights);
}

void centred_rms_prop(const struct RuleSettings* s, float g, Element* e) {
  e->state[0] = moving_average(s->decay1, e->state[0], g * g);
  e->state[1] = moving_average(s->decay1, e->state[1], g);
  const float deviation = sqrt(e->state[0] - e->state[1] * e->state[1] + s->epsilon);
  e->state[2] = s->momentum * e->state[2] - s->rate * g / deviation;
  e->weight = clipped(e->weight + e->state[2], s->clip_weights);
}

void adadelta(const struct RuleSettings* s, float g, Element* e) {
  e->state[0] = moving_average(s->decay1, e->state[0], g * g);
  const float delta = sqrt((e->state[1] + s->epsilon) / (e->state[0] + s->epsilon)) * g;
  e->state[1] = moving_average(s->decay1, e->state[1], delta * delta);
  e->weight += s->rate * delta;
}

// Beta is in `epsilon`. MXNet has z before n.
void ftrl(const struct RuleSettings* s, float g, Element* e) {
  const bool is_swapped = s->rule == kMxnetFtrl;
  const float old_n = is_swapped ? e->state[1] : e->state[0];
  const float n = old_n + g * g;
  const float z =
      (is_swapped ? e->state[0] : e->state[1]) + g - (sqrt(n) - sqrt(old_n)) / s->rate * e->weight;
  const float weight = (copysign(s->l1, z) - z) / ((s->epsilon + sqrt(n)) / s->rate + s->l2);
  e->weight = fabs(z) <= s->l1 ? 0 : weight;
  e->state[0] = is_swapped ? z : n;
  e->state[1] = is_swapped ? n : z;
}

void sgd(const struct RuleSettings* s, float g, Element* e) {
  e->state[0] = s->momentum * e->state[0] - s->rate * g;
  e->weight += e->state[0];
}

void ftml(const struct RuleSettings* s, float g, Element* e) {
  e->state[1] = moving_average(s->decay2, e->state[1], g * g);
  const float d = s->correction1 / s->rate * (sqrt(e->state[1] / s->correction2) + s->epsilon);
  e->state[2] =
      moving_average(s->decay1, e->state[2], g) - (d - s->decay1 * e->state[0]) * e->weight;
  e->state[0] = d;
  e->weight = -e->state[2] / d;
}

void take_step(const struct RuleSettings* s, float g, Element* e) {
  g = prepare_gradient(s, e->weight, g);
  switch (s->rule) {
    case kMomentum: momentum(s, g, e); break;
    case kAdagrad: adagrad(s, g, e); break;
    case kAdam:
    case kMxnetAdam: adam(s, g, e); break;
    case kRmsProp: rms_prop(s, g, e); break;
    case kCentredRmsProp: centred_rms_prop(s, g, e); break;
    case kAdadelta: adadelta(s, g, e); break;
    case kFtrl:
    case kMxnetFtrl: ftrl(s, g, e); break;
    case kSgd: sgd(s, g, e); break;
    case kFtml: ftml(s, g, e); break;
  }
}

// 1 - base^t, without the cancellation that floats would suffer. The logarithm is of its magnitude.
float one_minus_power(float base, float logarithm, long t) {
  const float excess = expm1((float)t * logarithm);
  return base < 0 && t % 2 != 0 ? 2 + excess : -excess;
}

// One item completes the settings from the inputs that change from run to run. A code of 0 means
// that the rule has no such fault.
kernel void prepare_rule(struct RuleSettings s, TENSOR(rate), TENSOR(iteration), TENSOR(settings),
                         TENSOR(record), uint zero_rate, uint negative_iteration) {
  OPEN(const float, rate);
  OPEN(const long, iteration);
  OPEN(struct RuleSettings, settings);
  OPEN(Record, record);
  if (get_global_id(0) != 0) return;
  if (rate) s.rate = *rate;
  if (zero_rate != 0 && s.rate == 0) claim_fault(record, zero_rate);
  if (iteration) {
    if (*iteration < 0 && claim_fault(record, negative_iteration)) record->numbers[0] = *iteration;
    const float root = sqrt(one_minus_power(s.decay2, s.log_decay2, *iteration + 1));
    s.correction1 = root / one_minus_power(s.decay1, s.log_decay1, *iteration + 1);
    if (s.is_decoupled) s.epsilon *= root;
  }
  *settings = s;
}

// A slot pairs a row of the weights with a row of the gradient: its own number, unless `rows` or
// `sources` give another. A source of -1 is zeros. Slots of one row are neighbours, and the first
// takes all their steps in order.
bool starts_row(global const long* rows, long slot) {
  return !rows || slot == 0 || rows[slot - 1] != rows[slot];
}
bool continues_row(global const long* rows, long slot, long slots) {
  return slot < slots && !starts_row(rows, slot);
}

// Updates in place. The tensors that a rule lacks are null. The first two states are `pitch` apart
// from one weight to the next.
kernel void update(long slots, long width, TENSOR(settings), TENSOR(rows), TENSOR(sources),
                   TENSOR(gradient), int is_half, TENSOR(weight), TENSOR(half_copy), int pitch,
                   TENSOR(state0), TENSOR(state1), TENSOR(state2), TENSOR(step0), TENSOR(step1),
                   TENSOR(record)) {
  OPEN(const struct RuleSettings, settings);
  OPEN(const long, rows);
  OPEN(const long, sources);
  OPEN(const uchar, gradient);
  OPEN(float, weight);
  OPEN(half, half_copy);
  OPEN(float, state0);
  OPEN(float, state1);
  OPEN(float, state2);
  OPEN(float, step0);
  OPEN(float, step1);
  OPEN(const Record, record);
  if (record->fault != 0) return;
  const struct RuleSettings s = *settings;
  FOR_EACH(i, slots * width) {
    long slot = slots == 1 ? 0 : i / width;
    if (!starts_row(rows, slot)) continue;
    const long column = i - slot * width;
    const long at = rows ? rows[slot] * width + column : i;
    Element e = {weight ? weight[at] : 0,
                 {state0 ? state0[at * pitch] : 0, state1 ? state1[at * pitch] : 0,
                  state2 ? state2[at] : 0}};
    do {
      const long source = sources ? sources[slot] : slot;
      const long from = source * width + column;
      take_step(&s, source < 0 ? 0 : load_real(gradient, is_half, from), &e);
      if (step0) step0[rows ? from : at] = e.step[0];
      if (step1) step1[rows ? from : at] = e.step[1];
    } while (continues_row(rows, ++slot, slots));
    if (weight) weight[at] = e.weight;
    if (half_copy) vstore_half_rte(e.weight, at, half_copy);
    if (state0) state0[at * pitch] = e.state[0];
    if (state1) state1[at * pitch] = e.state[1];
    if (state2) state2[at] = e.state[2];
  }
}

// RowWiseSparseAdagrad, whose step depends on a whole row. An item takes one.
kernel void update_row_wise(long slots, long width, TENSOR(settings), TENSOR(rows), TENSOR(sources),
                            TENSOR(gradient), TENSOR(weight), TENSOR(history), TENSOR(record)) {
  OPEN(const struct RuleSettings, settings);
  OPEN(const long, rows);
  OPEN(const long, sources);
  OPEN(const float, gradient);
  OPEN(float, weight);
  OPEN(float, history);
  OPEN(const Record, record);
  if (record->fault != 0) return;
  const float wd = settings->wd;
  FOR_EACH(first, slots) {
    if (!starts_row(rows, first)) continue;
    global float* w = weight + rows[first] * width;
    long slot = first;
    do {
      global const float* g = gradient + sources[slot] * width;
      float squares = 0;
      for (long i = 0; i < width; ++i) {
        const float term = with_decay(wd, w[i], g[i]);
        squares += term * term;
      }
      const float total = history[rows[first]] += squares / width;
      const float rate = squares == 0 ? 0 : settings->rate / (sqrt(total) + settings->epsilon);
      for (long i = 0; i < width; ++i) w[i] += rate * with_decay(wd, w[i], g[i]);
    } while (continues_row(rows, ++slot, slots));
  }
}
