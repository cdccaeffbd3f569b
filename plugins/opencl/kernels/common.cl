// What all programs start with.

// OpenCL 1.2 cannot pass a pointer into a buffer, so a tensor is two parameters.
#define TENSOR(name) global uchar* name##_buffer, long name##_offset
#define OPEN(type, name) global type* name = (global type*)(name##_buffer + name##_offset)

// Neighbouring items take neighbouring elements.
#define FOR_EACH(i, count) for (long i = get_global_id(0); i < (count); i += get_global_size(0))

// opd_run_record
typedef struct {
  ulong struct_size;
  ulong run_number;
  volatile uint fault;
  uint reserved;
  long numbers[4];
} Record;

// Whether this item is the first to report a fault, and so has to fill in the numbers.
bool claim_fault(global Record* record, uint code) {
  return atomic_cmpxchg(&record->fault, 0, code) == 0;
}

long load_index(global const uchar* indices, int is_wide, long at) {
  return is_wide ? ((global const long*)indices)[at] : ((global const int*)indices)[at];
}

float load_real(global const uchar* reals, int is_half, long at) {
  return is_half ? vload_half(at, (global const half*)reals) : ((global const float*)reals)[at];
}

ulong load_bits(global const uchar* elements, int size, long at) {
  if (size == 4) return ((global const uint*)elements)[at];
  if (size == 8) return ((global const ulong*)elements)[at];
  return size == 2 ? ((global const ushort*)elements)[at] : elements[at];
}

void store_bits(global uchar* elements, int size, long at, ulong bits) {
  if (size == 4) ((global uint*)elements)[at] = bits;
  if (size == 8) ((global ulong*)elements)[at] = bits;
  if (size == 2) ((global ushort*)elements)[at] = bits;
  if (size == 1) elements[at] = bits;
}

// Unlike fmax, it keeps NaN.
float larger(float a, float b) { return a > b || isnan(a) ? a : b; }

// A sum that stays accurate however long it grows, on devices without doubles too: each level
// hands its total to the next after 1,024 terms.
typedef struct {
  float3 levels;
  uint count;
} LongSum;
#define NO_SUM {(float3)0, 0}

void add_term(LongSum* sum, float term) {
  sum->levels.x += term;
  if (++sum->count % 1024 != 0) return;
  sum->levels.xy = (float2)(0, sum->levels.x + sum->levels.y);
  if (sum->count % (1024 * 1024) == 0) sum->levels.yz = (float2)(0, sum->levels.y + sum->levels.z);
}

float total_of(const LongSum* sum) { return sum->levels.x + sum->levels.y + sum->levels.z; }

// Where the operands are in one loop. It leaves in `step` what the outer loops have to do.
long3 take_turn(struct Loop loop, bool is_outermost, long* step) {
  const long outer = is_outermost ? 0 : *step / loop.size;
  const long turn = *step - outer * loop.size;
  *step = outer;
  return turn * (long3)(loop.a, loop.b, loop.c);
}

// Where a walk's three operands are at one of its steps.
long3 walk_to(struct Walk walk, global const struct Loop* outer_loops, long step) {
  long3 at = take_turn(walk.first, walk.rank <= 1, &step);
  if (walk.rank > 1) at += take_turn(walk.second, walk.rank == 2, &step);
  if (walk.rank > 2) at += take_turn(walk.third, walk.rank == 3, &step);
  if (walk.rank > 3) at += take_turn(walk.fourth, walk.rank == 4, &step);
  for (int loop = kInnerLoops; loop < walk.rank; ++loop)
    at += take_turn(outer_loops[loop - kInnerLoops], false, &step);
  return at;
}

// Some items of a group that work on one result. A group of any size holds as many whole teams as
// fit. Items that are left over are not active, but still have to reach every barrier.
typedef struct {
  long result;
  int lane;
  int lanes;
  int first;  // the local id of lane 0
  int step;   // from one lane's local id to the next
  bool is_active;
} Team;

// Neighbouring items are lanes of one team, or if `interleaves` belong to neighbouring teams:
// whichever makes them read neighbouring elements.
Team join_team(long results, int lanes, bool interleaves) {
  const int id = get_local_id(0);
  const int teams = get_local_size(0) / lanes;
  const bool fits = id < teams * lanes;
  const int number = !fits ? 0 : interleaves ? id % teams : id / lanes;
  Team team;
  team.result = get_group_id(0) * (long)teams + number;
  team.lane = interleaves ? id / teams : id % lanes;
  team.lanes = lanes;
  team.first = interleaves ? number : number * lanes;
  team.step = interleaves ? teams : 1;
  team.is_active = fits && team.result < results;
  return team;
}

float identity_of(int reduction) { return reduction == kSum ? 0 : -INFINITY; }
float combine(int reduction, float a, float b) { return reduction == kSum ? a + b : larger(a, b); }

// Gives every lane the result, combined in a fixed order. Each call needs a `shared` of its own.
float team_reduce(const Team* team, int reduction, float value, local float* shared) {
  shared[get_local_id(0)] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  float result = identity_of(reduction);
  for (int lane = 0; lane < team->lanes; ++lane) {
    result = combine(reduction, result, shared[team->first + lane * team->step]);
  }
  return result;
}
