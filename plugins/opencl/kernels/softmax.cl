// Softmax and its cross entropy. A team takes a row. Labels have been checked, and are -1 if bad.

// With `losses`, also each row's weighted loss, against `labels` or else against `targets`.
kernel void softmax(long rows, int lanes, long width, TENSOR(x), TENSOR(p), TENSOR(labels),
                    TENSOR(targets), TENSOR(weights), TENSOR(losses)) {
  OPEN(const float, x);
  OPEN(float, p);
  OPEN(const long, labels);
  OPEN(const float, targets);
  OPEN(const float, weights);
  OPEN(float, losses);
  local float peaks[kMostGroupItems];
  local float sums[kMostGroupItems];
  local float terms[kMostGroupItems];
  const Team team = join_team(rows, lanes, false);
  const long row = team.result;
  const long first = row * width + team.lane;
  const long end = team.is_active ? (row + 1) * width : 0;

  float peak = -INFINITY;
  for (long at = first; at < end; at += lanes) peak = larger(peak, x[at]);
  peak = team_reduce(&team, kLargest, peak, peaks);
  LongSum own = NO_SUM;
  for (long at = first; at < end; at += lanes) add_term(&own, exp(x[at] - peak));
  const float sum = team_reduce(&team, kSum, total_of(&own), sums);
  const float log_sum = log(sum);
  float loss = 0;
  for (long at = first; at < end; at += lanes) {
    const float target = labels ? labels[row] == at - row * width : targets ? targets[at] : 0;
    if (target > 0) loss += target * (log_sum + (peak - x[at]));
    p[at] = exp(x[at] - peak) / sum;
  }
  loss = team_reduce(&team, kSum, loss, terms);
  if (!losses || !team.is_active || team.lane != 0) return;
  // A row of weight 0 is left out, not multiplied: its loss may be NaN.
  const float weight = weights ? weights[row] : 1;
  losses[row] = weight == 0 ? 0 : weight * loss;
}

// `dots` has each row's sum of y dy.
kernel void softmax_gradient(long count, long width, TENSOR(y), TENSOR(dy), TENSOR(dots),
                             TENSOR(dx)) {
  OPEN(const float, y);
  OPEN(const float, dy);
  OPEN(const float, dots);
  OPEN(float, dx);
  FOR_EACH(i, count) dx[i] = (dy[i] - dots[i / width]) * y[i];
}

// `common` is the gradient of the rows' weighted sum.
kernel void loss_gradient(long count, long width, TENSOR(p), TENSOR(labels), TENSOR(targets),
                          TENSOR(weights), TENSOR(common), TENSOR(dx)) {
  OPEN(const float, p);
  OPEN(const long, labels);
  OPEN(const float, targets);
  OPEN(const float, weights);
  OPEN(const float, common);
  OPEN(float, dx);
  FOR_EACH(i, count) {
    const long row = i / width;
    const float weight = weights ? weights[row] : 1;
    const float factor = weight == 0 ? 0 : *common * weight;
    const float target = labels ? labels[row] == i - row * width : targets[i];
    dx[i] = factor == 0 ? 0 : (p[i] - target) * factor;
  }
}

// `totals` has each row's sum.
kernel void check_targets(long count, long width, float tolerance, TENSOR(targets), TENSOR(totals),
                          TENSOR(record), uint negative, uint wrong_total) {
  OPEN(const float, targets);
  OPEN(const float, totals);
  OPEN(Record, record);
  FOR_EACH(i, count) {
    if (targets[i] >= 0 && fabs(totals[i / width] - 1) < tolerance) continue;
    if (!claim_fault(record, negative)) return;
    for (long at = 0; at < count; ++at) {
      record->numbers[0] = at / width;
      if (!(targets[at] >= 0)) return;
      if ((at + 1) % width == 0 && !(fabs(totals[at / width] - 1) < tolerance)) break;
    }
    record->fault = wrong_total;
    return;
  }
}
