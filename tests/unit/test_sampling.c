#include "unit.h"

#include "sampling/cards.h"
#include "sampling/cgroup.h"
#include "sampling/procfs.h"

static void put(const char *folder, const char *name, const char *text)
{
    put_file(folder, name, text, strlen(text));
}

static struct record read_cgroup(const char *root, const char *membership)
{
    AUTO_FREE char *folder = cgroup_folder(root, membership);
    return cgroup_read(root, folder);
}

TEST(a_cgroups_limit_is_the_least_of_its_ancestors)
{
    AUTO_FOLDER *root = temporary_folder();

    put(root, "job/memory.max", "4096\n");
    put(root, "job/step/memory.max", "max\n");
    put(root, "job/step/memory.events", "low 0\noom 7\noom_kill 2\noom_group_kill 9\n");
    struct record record = read_cgroup(root, "0::/job/step\n");
    assert_int_equal(record.cgroup.limit_bytes, 4096);
    assert_int_equal(record.cgroup.oom_kills, 2);
}

TEST(version_one_is_read_too_with_its_cgroup_mounted_as_the_root)
{
    static const char membership[] = "5:cpu:/docker/1\n4:memory:/docker/1\n0::/\n";
    AUTO_FOLDER *root = temporary_folder();

    put(root, "memory/memory.limit_in_bytes", "9223372036854771712\n");
    put(root, "memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n");
    assert_int_equal(read_cgroup(root, membership).cgroup.limit_bytes, UNKNOWN);
    assert_int_equal(read_cgroup(root, membership).cgroup.oom_kills, 3);
    put(root, "memory/memory.limit_in_bytes", "8192\n");
    assert_int_equal(read_cgroup(root, membership).cgroup.limit_bytes, 8192);
}

TEST(amd_cards_are_named_by_pci_address_with_their_users)
{
    AUTO_FOLDER *root = temporary_folder();
    struct card_samples samples = {0};

    put(root, "class/kfd/kfd/topology/nodes/0/gpu_id", "0\n");
    put(root, "class/kfd/kfd/topology/nodes/1/gpu_id", "5150\n");
    put(root, "class/kfd/kfd/topology/nodes/1/properties",
        "simd_count 4\nlocation_id 49408\ndomain 1\n");
    put(root, "bus/pci/devices/0001:c1:00.0/mem_info_vram_total", "1000\n");
    put(root, "bus/pci/devices/0001:c1:00.0/mem_info_vram_used", "300\n");
    put(root, "class/kfd/kfd/proc/42/vram_5150", "250\n");
    put(root, "class/kfd/kfd/proc/43/vram_9999", "1\n");
    amd_sample(root, &samples);

    assert_int_equal(samples.cards.count, 1);
    const struct card_sample *card = samples.cards.items;
    assert_string_equal(card->id, "0001:c1:00.0");
    assert_int_equal(card->free_bytes, 700);
    assert_int_equal(card->users.count, 1);
    assert_int_equal(card->users.items[0].pid, 42);
    assert_int_equal(card->users.items[0].size_bytes, 250);
    card_samples_free(&samples);
}

TEST(a_process_is_read_whatever_its_name)
{
    struct process_status status;
    struct record record;

    put("/proc/self", "comm", "a) Z 1 (b");
    assert_true(procfs_status(getpid(), &status));
    assert_int_equal(status.parent_pid, getppid());
    assert_true(procfs_sample(getpid(), true, &record));
    assert_in_range(record.host.pss_bytes, MIB, record.host.vms_bytes);
    assert_false(procfs_status(INT32_MAX, &status));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cgroups_limit_is_the_least_of_its_ancestors),
        cmocka_unit_test(version_one_is_read_too_with_its_cgroup_mounted_as_the_root),
        cmocka_unit_test(amd_cards_are_named_by_pci_address_with_their_users),
        cmocka_unit_test(a_process_is_read_whatever_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
