/* The session that tests/test_clients.py describes. Arguments: the hosts and an empty node. */

#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <zookeeper/zookeeper.h>

#define MUST(call) must(call, #call)

enum { PATH_SIZE = 256, MAX_EVENTS = 16 };

/* The library's thread fills `events`, and posts `arrived` for each. */
static char events[MAX_EVENTS][PATH_SIZE];
static sem_t arrived;

static void must(int code, const char *call) {
    if (code != ZOK) {
        fprintf(stderr, "%s: %s\n", call, zerror(code));
        exit(1);
    }
}

static void on_event(zhandle_t *zk, int type, int state, const char *path, void *context) {
    static int filled;
    (void)zk, (void)state, (void)context;
    if (type != ZOO_SESSION_EVENT && filled < MAX_EVENTS) {
        snprintf(events[filled++], PATH_SIZE, "event %d %s", type, path);
        sem_post(&arrived);
    }
}

static void print_event(void) {
    static int printed;
    while (sem_wait(&arrived) != 0) {
    }
    puts(events[printed++]);
}

static void read_node(zhandle_t *zk, const char *path) {
    char data[16];
    int length = sizeof data;
    struct Stat stat;
    MUST(zoo_get(zk, path, 1, data, &length, &stat));
    printf("read %.*s at version %d\n", length, data, stat.version);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        return 2;
    }
    const char *root = argv[2];
    char config[PATH_SIZE], prefix[PATH_SIZE], member[PATH_SIZE], later[PATH_SIZE];
    snprintf(config, PATH_SIZE, "%s/config", root);
    snprintf(prefix, PATH_SIZE, "%s/member", root);
    snprintf(later, PATH_SIZE, "%s/later", root);
    setlinebuf(stdout);
    sem_init(&arrived, 0, 0);
    zoo_set_debug_level(ZOO_LOG_LEVEL_ERROR);
    zhandle_t *zk = zookeeper_init(argv[1], on_event, 60000, NULL, NULL, 0);

    struct String_vector children;
    MUST(zoo_create(zk, config, "one", 3, &ZOO_OPEN_ACL_UNSAFE, ZOO_PERSISTENT, NULL, 0));
    read_node(zk, config);
    MUST(zoo_get_children(zk, root, 1, &children));
    deallocate_String_vector(&children);

    zoo_op_t ops[3];
    zoo_op_result_t results[3];
    zoo_check_op_init(&ops[0], config, 0);
    zoo_set_op_init(&ops[1], config, "two", 3, 0, NULL);
    zoo_create_op_init(&ops[2], prefix, "", 0, &ZOO_OPEN_ACL_UNSAFE, ZOO_EPHEMERAL_SEQUENTIAL,
                       member, PATH_SIZE);
    MUST(zoo_multi(zk, 3, ops, results));
    printf("multi made %s\n", member);
    print_event();
    print_event();
    zoo_delete_op_init(&ops[0], member, -1);
    zoo_check_op_init(&ops[1], config, 0);
    if (zoo_multi(zk, 2, ops, results) == ZBADVERSION) {
        puts("multi met a bad version");
    }

    struct Stat stat;
    read_node(zk, config);
    if (zoo_exists(zk, later, 1, &stat) == ZNONODE) {
        puts("waiting");
    }
    print_event();
    read_node(zk, config);
    MUST(zoo_create(zk, later, "", 0, &ZOO_OPEN_ACL_UNSAFE, ZOO_PERSISTENT, NULL, 0));
    print_event();
    MUST(zoo_exists(zk, member, 0, &stat));
    if (stat.ephemeralOwner == zoo_client_id(zk)->client_id) {
        printf("still owns %s\n", member);
    }
    MUST(zookeeper_close(zk));
    return 0;
}
