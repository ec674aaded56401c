package workspace

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"net/mail"
	"slices"
)

func (t toolbox) addClients() {
	add(t, "contact_list", reads, "List contacts.", listContacts)
	add(t, "contact_create", writes, "Add a contact.", createContact)
	add(t, "inbox_list", reads, "List conversations with clients, newest first.", listConversations)
	add(t, "conversation_get", reads, "Read a conversation with its messages and notes.", getConversation)
	add(t, "conversation_note", writes, "Add a note to a conversation. The client does not see it.", addNote)
	add(t, "conversation_assign", writes, "Take a conversation, give it to someone, or leave it to anyone.", assignConversation)
	add(t, "conversation_close", writes, "Close a conversation.", closeConversation)
	add(t, "conversation_reply", sends, "Send a reply that the client will receive. It reopens a closed conversation.", reply)
	add(t, "conversation_start", sends, "Send a contact the first message of a new conversation.", startConversation)
	add(t, "mailing_list", reads, "List draft mailings.", listMailings)
	add(t, "mailing_draft", writes, "Draft a mailing to several contacts. No tool can send it: a person does.", draftMailing)
}

type contact struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	Email string `json:"email"`
}

const selectContacts = `SELECT id, name, email FROM contacts WHERE space = ?1`

func (c *contact) columns() []any { return []any{&c.ID, &c.Name, &c.Email} }

func (c *call) contact(id int64) (contact, error) {
	return one[contact](c, "contact", selectContacts+` AND id = ?2`, id)
}

type contactFilter struct {
	Query string `json:"query,omitempty" jsonschema:"part of the name or address"`
	paging
}

func listContacts(c *call, in contactFilter) (page[contact], error) {
	return pageOf[contact](c, in.paging, selectContacts+` AND instr(lower(name || ' ' || email), lower(?2)) ORDER BY id`, c.space, in.Query)
}

type newContact struct {
	Name  string `json:"name"`
	Email string `json:"email"`
}

func createContact(c *call, in newContact) (contact, error) {
	if err := cmp.Or(required("name", in.Name, maxLine), required("email", in.Email, maxLine)); err != nil {
		return contact{}, err
	}
	if address, err := mail.ParseAddress(in.Email); err != nil || address.Address != in.Email {
		return contact{}, errors.New("email must be an address such as billing@example.com")
	}
	id, err := c.insert(`INSERT INTO contacts (space, name, email) VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING id`, c.space, in.Name, in.Email)
	if errors.Is(err, sql.ErrNoRows) {
		err = fmt.Errorf("%s is already a contact", in.Email)
	}
	return contact{id, in.Name, in.Email}, err
}

type conversation struct {
	ID       int64     `json:"id"`
	Subject  string    `json:"subject"`
	Assignee string    `json:"assignee,omitempty"`
	Closed   bool      `json:"closed"`
	Contact  contact   `json:"contact"`
	Messages []message `json:"messages,omitempty"`
}

const selectConversations = `SELECT v.id, subject, assignee, closed, contact, name, email
	FROM conversations v JOIN contacts c ON c.id = contact WHERE space = ?1`

func (v *conversation) columns() []any {
	return append([]any{&v.ID, &v.Subject, &v.Assignee, &v.Closed}, v.Contact.columns()...)
}

type message struct {
	Kind string `json:"kind"`
	comment
}

func (m *message) columns() []any { return append([]any{&m.Kind}, m.comment.columns()...) }

type inboxFilter struct {
	Closed bool `json:"closed,omitempty" jsonschema:"list closed conversations in place of open ones"`
	Mine   bool `json:"mine,omitempty" jsonschema:"only those assigned to you"`
	paging
}

func listConversations(c *call, in inboxFilter) (page[conversation], error) {
	return pageOf[conversation](c, in.paging, selectConversations+` AND closed = ?2 AND (NOT ?3 OR assignee = ?4) ORDER BY v.id DESC`,
		c.space, in.Closed, in.Mine, c.who.Subject)
}

// conversationRef names a conversation in a tool's input.
type conversationRef struct {
	ConversationID int64 `json:"conversationId"`
}

func getConversation(c *call, in conversationRef) (conversation, error) {
	v, err := one[conversation](c, "conversation", selectConversations+` AND v.id = ?2`, in.ConversationID)
	if err != nil {
		return v, err
	}
	v.Messages, err = all[message](c, `SELECT kind, text, author, agent, at FROM messages WHERE conversation = ? ORDER BY id`, v.ID)
	return v, err
}

// changeConversation runs a statement whose ?1 is the id of a conversation in the caller's space.
func (c *call) changeConversation(ref conversationRef, statement string, args ...any) (conversation, error) {
	v, err := getConversation(c, ref)
	if err != nil {
		return v, err
	}
	if err := c.exec(statement, append([]any{v.ID}, args...)...); err != nil {
		return v, err
	}
	return getConversation(c, ref)
}

type conversationText struct {
	conversationRef
	Text string `json:"text"`
}

func (c *call) addMessage(kind string, in conversationText) (conversation, error) {
	if err := required("text", in.Text, maxText); err != nil {
		return conversation{}, err
	}
	return c.changeConversation(in.conversationRef, `INSERT INTO messages (conversation, kind, text, author, agent) VALUES (?1, ?2, ?3, ?4, ?5);
		UPDATE conversations SET closed = FALSE WHERE id = ?1 AND ?2 = 'sent'`, kind, in.Text, c.who.Subject, c.who.Actor.Subject)
}

func addNote(c *call, in conversationText) (conversation, error) { return c.addMessage("note", in) }

func reply(c *call, in conversationText) (conversation, error) { return c.addMessage("sent", in) }

type assignment struct {
	conversationRef
	Assignee string `json:"assignee" jsonschema:"me, a person's id, or empty for nobody"`
}

func assignConversation(c *call, in assignment) (conversation, error) {
	if in.Assignee == "me" {
		in.Assignee = c.who.Subject
	}
	if err := optional("assignee", in.Assignee, maxLine); err != nil {
		return conversation{}, err
	}
	return c.changeConversation(in.conversationRef, `UPDATE conversations SET assignee = ?2 WHERE id = ?1`, in.Assignee)
}

func closeConversation(c *call, in conversationRef) (conversation, error) {
	return c.changeConversation(in, `UPDATE conversations SET closed = TRUE WHERE id = ?1`)
}

type newConversation struct {
	ContactID int64  `json:"contactId"`
	Subject   string `json:"subject"`
	Text      string `json:"text"`
}

func startConversation(c *call, in newConversation) (conversation, error) {
	_, err := c.contact(in.ContactID)
	if err = cmp.Or(err, required("subject", in.Subject, maxLine)); err != nil {
		return conversation{}, err
	}
	id, err := c.insert(`INSERT INTO conversations (contact, subject, assignee) VALUES (?, ?, ?) RETURNING id`, in.ContactID, in.Subject, c.who.Subject)
	if err != nil {
		return conversation{}, err
	}
	return reply(c, conversationText{conversationRef{id}, in.Text})
}

type mailing struct {
	ID         int64       `json:"id"`
	Status     string      `json:"status"`
	Subject    string      `json:"subject"`
	Body       string      `json:"body"`
	ContactIDs list[int64] `json:"contactIds"`
	byline
}

const selectMailings = `SELECT id, 'draft', subject, body, contacts, author, agent FROM mailings WHERE space = ?1`

func (m *mailing) columns() []any {
	return []any{&m.ID, &m.Status, &m.Subject, &m.Body, &m.ContactIDs, &m.Author, &m.Agent}
}

func listMailings(c *call, in paging) (page[mailing], error) {
	return pageOf[mailing](c, in, selectMailings+` ORDER BY id`, c.space)
}

type newMailing struct {
	Subject    string  `json:"subject"`
	Body       string  `json:"body"`
	ContactIDs []int64 `json:"contactIds"`
}

func draftMailing(c *call, in newMailing) (mailing, error) {
	if err := cmp.Or(required("subject", in.Subject, maxLine), required("body", in.Body, maxText)); err != nil {
		return mailing{}, err
	}
	contacts := list[int64](slices.Compact(slices.Sorted(slices.Values(in.ContactIDs))))
	for _, id := range contacts {
		if _, err := c.contact(id); err != nil {
			return mailing{}, err
		}
	}
	id, err := c.insert(`INSERT INTO mailings (space, subject, body, contacts, author, agent) VALUES (?, ?, ?, ?, ?, ?) RETURNING id`,
		c.space, in.Subject, in.Body, contacts, c.who.Subject, c.who.Actor.Subject)
	if err != nil {
		return mailing{}, err
	}
	return one[mailing](c, "mailing", selectMailings+` AND id = ?2`, id)
}
