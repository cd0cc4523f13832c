// Times cuCollections on the benchmark's cases. Prints `case setting seconds` for each setting.
// Usage: cuco LOG2_SLOTS RUNS

#include "workload.cuh"

#include <cuco/static_map.cuh>
#include <cuco/utility/reduction_functors.cuh>
#include <thrust/device_vector.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

namespace {

using workload::u32;
using workload::u64;

constexpr int BLOCKS = 1024, THREADS = 256;
u64 slots;
int runs;

template <class Key>
__global__ void generate(Key* keys, Key* values, u64 rows, u64 first, u64 groups) {
  workload::generate(keys, values, rows, first, groups);
}
template <class Key> __global__ void shuffle(Key* keys, u64 count) {
  workload::shuffle(keys, count);
}
template <class Key>
__global__ void check(const Key* keys, const Key* values, u64 rows, u64 copies, u64* wrong) {
  workload::check(
      keys, values, [&](u64 row) { return values[row] != ~Key(0); }, rows, copies, wrong);
}

template <class Key> struct PairAt {
  const Key *keys, *values;
  __device__ cuco::pair<Key, Key> operator()(u64 row) const { return {keys[row], values[row]}; }
};

template <class Prepare, class Work> double median_seconds(Prepare prepare, Work work) {
  std::vector<double> seconds;
  for (int run = 0; run <= runs; ++run) {
    prepare();
    CUCO_CUDA_TRY(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    work();
    CUCO_CUDA_TRY(cudaDeviceSynchronize());
    seconds.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(seconds.begin() + 1, seconds.end());
  return seconds[1 + runs / 2];
}

template <class Key, class Size, class Probing, int BUCKET_SLOTS> class Setting {
public:
  explicit Setting(const std::string& scheme)
      : name(scheme + std::to_string(Probing::cg_size) + "x" + std::to_string(BUCKET_SLOTS)) {}

  void run() {
    build_and_look_up(0.5, "0.5");
    build_and_look_up(0.9, "0.9");
    for (const u64 groups : {u64(4), u64(1) << 10, u64(1) << 16, u64(1) << 20, u64(1) << 25}) {
      if (groups > slots / 2)
        continue;
      generate<<<BLOCKS, THREADS>>>(keys, values, slots, 0, groups);
      sum("sum/" + std::to_string(groups), groups, slots);
      sum("fitted-sum/" + std::to_string(groups), groups, 2 * groups);
    }
  }

private:
  using Map =
      cuco::static_map<Key, Key, cuco::extent<Size>, cuda::thread_scope_device,
                       cuda::std::equal_to<Key>, Probing,
                       cuco::cuda_allocator<cuco::pair<Key, Key>>, cuco::storage<BUCKET_SLOTS>>;

  const std::string name;
  thrust::device_vector<Key> memory = thrust::device_vector<Key>(3 * slots);
  Key *const keys = memory.data().get(), *const values = keys + slots,
             *const found = values + slots;

  static Map empty_map(u64 size) {
    return Map(Size(size), cuco::empty_key<Key>(~Key(0)), cuco::empty_value<Key>(~Key(0)));
  }

  auto pairs() const {
    return thrust::make_transform_iterator(thrust::counting_iterator<u64>(0),
                                           PairAt<Key>{keys, values});
  }

  void report(const std::string& work, double seconds) const {
    std::printf("%zuB/%s %s %.9f\n", 2 * sizeof(Key), work.c_str(), name.c_str(), seconds);
  }

  void verify(const Map& map, u64 size, u64 rows, u64 copies) const {
    thrust::device_vector<u64> wrong(1);
    check<<<BLOCKS, THREADS>>>(keys, found, rows, copies, wrong.data().get());
    if (wrong[0] != 0 || map.size() != size)
      throw std::runtime_error(name + " gave a wrong answer");
  }

  void build_and_look_up(double load, const std::string& label) {
    const u64 rows = u64(slots * load);
    Map map = empty_map(slots);
    const auto look_up = [&](const std::string& work, u64 copies) {
      report(work + label,
             median_seconds([] {}, [&] { map.find_async(keys, keys + rows, found); }));
      verify(map, rows, rows, copies);
    };
    generate<<<BLOCKS, THREADS>>>(keys, values, rows, 0, 0);
    report("build/" + label, median_seconds([&] { map.clear(); },
                                            [&] { map.insert_async(pairs(), pairs() + rows); }));
    shuffle<<<BLOCKS, THREADS>>>(keys, rows);
    look_up("hit/", 1);
    generate<<<BLOCKS, THREADS>>>(keys, values, rows, rows, 0);
    look_up("miss/", 0);
  }

  // With 0 as the empty value and as `init`, cuCollections takes its quickest way.
  void sum(const std::string& work, u64 groups, u64 size) {
    Map map(cuco::extent<Size>{Size(size)}, cuco::empty_key<Key>(~Key(0)),
            cuco::empty_value<Key>(0));
    const auto clear = [&] { map.clear(); };
    const auto first = pairs(), last = first + slots;
    const cuco::reduce::plus plus;
    const double plain =
        median_seconds(clear, [&] { map.insert_or_apply_async(first, last, plus); });
    const double initialised =
        median_seconds(clear, [&] { map.insert_or_apply_async(first, last, Key(0), plus); });
    report(work, std::min(plain, initialised));
    map.find(keys, keys + slots, found);
    verify(map, groups, slots, slots / groups);
  }
};

template <class Key, class Size, class Hash> void every_shape(const std::string& name) {
  const std::string linear = name + "-linear-", twice = name + "-double-";
  Setting<Key, Size, cuco::linear_probing<1, Hash>, 1>(linear).run();
  Setting<Key, Size, cuco::linear_probing<1, Hash>, 2>(linear).run();
  Setting<Key, Size, cuco::linear_probing<1, Hash>, 4>(linear).run();
  Setting<Key, Size, cuco::linear_probing<2, Hash>, 1>(linear).run();
  Setting<Key, Size, cuco::linear_probing<2, Hash>, 2>(linear).run();
  Setting<Key, Size, cuco::linear_probing<4, Hash>, 1>(linear).run();
  Setting<Key, Size, cuco::double_hashing<1, Hash>, 2>(twice).run();
  Setting<Key, Size, cuco::double_hashing<1, Hash>, 4>(twice).run();
  Setting<Key, Size, cuco::double_hashing<2, Hash>, 2>(twice).run();
}

// Its defaults, and its cheapest hash with 32-bit sizes.
template <class Key, class Finaliser> void every_setting() {
  every_shape<Key, std::size_t, cuco::default_hash_function<Key>>("xxhash");
  every_shape<Key, u32, Finaliser>("fmix");
}

} // namespace

int main(int count, char** arguments) {
  if (count != 3) {
    std::fputs("usage: cuco LOG2_SLOTS RUNS\n", stderr);
    return 2;
  }
  slots = u64(1) << std::stoi(arguments[1]);
  runs = std::stoi(arguments[2]);
  every_setting<u32, cuco::murmurhash3_fmix_32<u32>>();
  every_setting<u64, cuco::murmurhash3_fmix_64<u64>>();
}
